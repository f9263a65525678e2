// What the code of an ElementwiseKernel or a ReductionKernel sees: raw arrays and `_ind`.

namespace ra::cuda {
// An array's element, as the code may use it. A bool there can be any byte, and C++'s only 0 or 1:
// for the others an input gives another `true`, and an output is set to 1.
__device__ const bool ANOTHER_TRUE = true;
template <class T> RA_DEVICE T& element(T* at) { return *at; }
RA_DEVICE const bool& element(const bool* at) { return *reinterpret_cast<const u8*>(at) > 1 ? ANOTHER_TRUE : *at; }
RA_DEVICE bool& element(bool* at) {
  if (u8& byte = *reinterpret_cast<u8*>(at); byte > 1) byte = 1;
  return *at;
}

// An input's element, where the code cannot ask for its address.
template <class T> RA_DEVICE T value_at(const T* at) { return *at; }
RA_DEVICE bool value_at(const bool* at) { return *reinterpret_cast<const u8*>(at) != 0; }

template <int RANK> struct Steps { i64 along[RANK]; };

// A position in a row-major shape. Index has 32 bits where the size fits: dividing is cheaper.
template <int RANK, class Index> struct Indexer {
  static constexpr int ndim = RANK;
  i64 count;
  ptrdiff_t extents[RANK], place[RANK];

  RA_DEVICE ptrdiff_t size() const { return count; }
  RA_DEVICE const auto& get() const { return place; }

  RA_DEVICE void set(ptrdiff_t flat) {
    Index rest = flat;
    RA_UNROLL for (int axis = RANK - 1; axis > 0; --axis) {
      const Index quotient = rest / Index(extents[axis]);
      place[axis] = rest - quotient * Index(extents[axis]);
      rest = quotient;
    }
    place[0] = rest;
  }

  RA_DEVICE i64 offset(const Steps<RANK>& steps) const {
    i64 total = 0;
    RA_UNROLL for (int axis = 0; axis < RANK; ++axis) total += place[axis] * steps.along[axis];
    return total;
  }
};

// A `raw` argument. One index counts its elements in row-major order, whatever its strides.
template <class T, int RANK, bool DENSE> struct RawArray {
  static constexpr int ndim = RANK;
  T* data;
  ptrdiff_t count, extents[RANK ? RANK : 1], byte_steps[RANK ? RANK : 1];

  RA_DEVICE ptrdiff_t size() const { return count; }
  RA_DEVICE const ptrdiff_t* shape() const { return extents; }
  RA_DEVICE const ptrdiff_t* strides() const { return byte_steps; }

  RA_DEVICE T& operator[](ptrdiff_t flat) const {
    if constexpr (DENSE) {
      return element(data + flat);
    } else {
      ptrdiff_t place[RANK];
      RA_UNROLL for (int axis = RANK - 1; axis > 0; --axis) place[axis] = flat % extents[axis], flat /= extents[axis];
      place[0] = flat;
      return (*this)[place];
    }
  }

  template <class Integer, int COUNT> RA_DEVICE T& operator[](const Integer (&place)[COUNT]) const {
    static_assert(COUNT == RANK, "give one index for each axis; for _ind.get(), pass reduce_dims=False");
    ptrdiff_t bytes = 0;
    RA_UNROLL for (int axis = 0; axis < RANK; ++axis) bytes += place[axis] * byte_steps[axis];
    return element((T*)((char*)data + bytes));
  }
};
}  // namespace ra::cuda
