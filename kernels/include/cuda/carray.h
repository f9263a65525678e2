// cupy/carray.cuh. A RawKernel's parameter of type CArray takes an array with its shape and strides.

namespace ra::cuda {
// One number for each axis, from a pointer or from braces.
template <int RANK> struct Axes {
  ptrdiff_t of[RANK ? RANK : 1];
  template <class T> RA_DEVICE Axes(const T* from) { for (int axis = 0; axis < RANK; ++axis) of[axis] = from[axis]; }
  template <class... T, If<sizeof...(T) == RANK && (is_integer<T> && ...)> = 0>
  RA_DEVICE Axes(T... each) : of{ptrdiff_t(each)...} {}
};
}  // namespace ra::cuda

template <class T, int RANK, bool DENSE = false, bool = false>
struct CArray : ra::cuda::RawArray<T, RANK, DENSE || !RANK> {
  static constexpr bool c_contiguous = DENSE;
  using index_t = ptrdiff_t;

  CArray() = default;
  RA_DEVICE CArray(T* first, ra::cuda::Axes<RANK> shape) {
    this->data = first, this->count = 1;
    for (int axis = RANK - 1; axis >= 0; --axis) {
      this->extents[axis] = shape.of[axis], this->byte_steps[axis] = this->count * sizeof(T);
      this->count *= shape.of[axis];
    }
  }
  RA_DEVICE CArray(T* first, ra::cuda::Axes<RANK> shape, ra::cuda::Axes<RANK> strides) : CArray(first, shape) {
    for (int axis = 0; axis < RANK; ++axis) this->byte_steps[axis] = strides.of[axis];
  }
  // A `raw` argument of an ElementwiseKernel, which CuPy's programs hand on under this name.
  template <class U, bool IS_DENSE, ra::cuda::If<ra::is_same<const U, const T> && (IS_DENSE || !DENSE)> = 0>
  RA_DEVICE CArray(const ra::cuda::RawArray<U, RANK, IS_DENSE>& from) : CArray((T*)from.data, from.extents, from.byte_steps) {}
};

template <int RANK, bool = false> struct CIndexer : ra::cuda::Indexer<RANK, size_t> {
  CIndexer() = default;
  RA_DEVICE explicit CIndexer(ra::cuda::Axes<RANK> shape) {
    this->count = 1;
    for (int axis = 0; axis < RANK; ++axis) this->count *= this->extents[axis] = shape.of[axis], this->place[axis] = 0;
  }
  RA_DEVICE CIndexer(ra::cuda::Axes<RANK> shape, ra::cuda::Axes<RANK> index) : CIndexer(shape) {
    for (int axis = 0; axis < RANK; ++axis) this->place[axis] = index.of[axis];
  }
};

namespace ra::cuda {
template <class T, int RANK, bool DENSE, bool NARROW> struct Described<CArray<T, RANK, DENSE, NARROW>> {
  static constexpr Parameter get() {
    return {kind_of<T>, Passing(Described<T*>::get().passing | SHAPED | (DENSE ? ROW_MAJOR : 0)), RANK, sizeof(T)};
  }
};
}  // namespace ra::cuda

#define CUPY_FOR(i, n) \
  for (ptrdiff_t i = ptrdiff_t(blockIdx.x) * blockDim.x + threadIdx.x; i < (n); i += ptrdiff_t(blockDim.x) * gridDim.x)

template <class A, class B> RA_DEVICE auto _floor_divide(A a, B b) {
  using T = decltype(+a + +b);
  const T x = a, y = b;
  if constexpr (ra::is_real<T>) return T(floor(x / y));
  else if (ra::is_signed<T> && y == T(-1)) return T(0 - ra::Wrapping<T>(x));
  else return T(y == 0 ? 0 : x / y - (x % y != 0 && (x < 0) != (y < 0)));
}
