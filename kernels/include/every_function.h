// For one formula that calls functions of several headers, as those of `vectorize` can.

#include "complex_math.h"
#include "special_integrals.h"
