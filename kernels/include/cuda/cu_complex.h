// cuComplex.h.

using cuFloatComplex = float2;
using cuDoubleComplex = double2;
using cuComplex = float2;

#define RA_CU_COMPLEX(C, T, f)                                                                    \
  RA_DEVICE C make_##C(T re, T im) { return {re, im}; }                                           \
  RA_DEVICE T cuCreal##f(C a) { return a.x; }                                                     \
  RA_DEVICE T cuCimag##f(C a) { return a.y; }                                                     \
  RA_DEVICE T cuCabs##f(C a) { return hypot(T(a.x), T(a.y)); }                                    \
  RA_DEVICE C cuConj##f(C a) { return {a.x, -a.y}; }                                              \
  RA_CU_OPERATION(C, T, cuCadd##f, +) RA_CU_OPERATION(C, T, cuCsub##f, -)                         \
  RA_CU_OPERATION(C, T, cuCmul##f, *) RA_CU_OPERATION(C, T, cuCdiv##f, /)                         \
  RA_DEVICE C cuCfma##f(C a, C b, C c) { return cuCadd##f(cuCmul##f(a, b), c); }
#define RA_CU_OPERATION(C, T, name, op)                                                           \
  RA_DEVICE C name(C a, C b) {                                                                    \
    const auto z = ra::Complex<T>{a.x, a.y} op ra::Complex<T>{b.x, b.y};                          \
    return {z.re, z.im};                                                                          \
  }
RA_CU_COMPLEX(cuFloatComplex, float, f)
RA_CU_COMPLEX(cuDoubleComplex, double, )

RA_DEVICE cuComplex make_cuComplex(float re, float im) { return {re, im}; }
RA_DEVICE cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex a) { return {a.x, a.y}; }
RA_DEVICE cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex a) { return {float(a.x), float(a.y)}; }
