// CUDA's atomic functions for AMD and the host. They are templates, so that a program's own
// overload, such as atomicMax for floats, takes their place instead of clashing.

#define RA_ATOMIC_FUNCTION(name, ...)                                                          \
  template <class T, ra::cuda::If<ra::cuda::is_number<T>> = 0>                                 \
  RA_DEVICE T name(T* at, ra::cuda::Given<T> value) { __VA_ARGS__; }
#define RA_UPDATE(scope, ...) return ra::cuda::update<scope>(at, [=](T old) { return __VA_ARGS__; })

#if RA_HOST
#define RA_ADD(value, scope) RA_UPDATE(scope, old + value)
#define RA_KEEP(operation, better, scope) RA_UPDATE(scope, value better old ? value : old)
#else
#define RA_ADD(value, scope) return RA_ATOMIC(fetch_add, at, value, scope)
#define RA_KEEP(operation, better, scope)                                          \
  if constexpr (ra::is_real<T>) RA_UPDATE(scope, value better old ? value : old);         \
  else return RA_ATOMIC(operation, at, value, scope)
#endif

#define RA_ATOMICS(suffix, scope)                                                              \
  RA_ATOMIC_FUNCTION(atomicAdd##suffix, RA_ADD(value, scope))                                  \
  RA_ATOMIC_FUNCTION(atomicSub##suffix, RA_ADD(T(-value), scope))                              \
  RA_ATOMIC_FUNCTION(atomicMin##suffix, RA_KEEP(fetch_min, <, scope))                          \
  RA_ATOMIC_FUNCTION(atomicMax##suffix, RA_KEEP(fetch_max, >, scope))                          \
  RA_ATOMIC_FUNCTION(atomicAnd##suffix, return RA_ATOMIC(fetch_and, at, value, scope))         \
  RA_ATOMIC_FUNCTION(atomicOr##suffix, return RA_ATOMIC(fetch_or, at, value, scope))           \
  RA_ATOMIC_FUNCTION(atomicXor##suffix, return RA_ATOMIC(fetch_xor, at, value, scope))         \
  RA_ATOMIC_FUNCTION(atomicInc##suffix, RA_UPDATE(scope, old >= value ? 0 : old + 1))                 \
  RA_ATOMIC_FUNCTION(atomicDec##suffix, RA_UPDATE(scope, old == 0 || old > value ? value : old - 1))  \
  RA_ATOMIC_FUNCTION(atomicExch##suffix, using Bits = ra::cuda::BitsOf<T>;                     \
      return ra::bit_cast<T>(RA_ATOMIC(exchange, (Bits*)at, ra::bit_cast<Bits>(value), scope))) \
  template <class T, ra::cuda::If<ra::cuda::is_number<T>> = 0>                                 \
  RA_DEVICE T atomicCAS##suffix(T* at, ra::cuda::Given<T> old, ra::cuda::Given<T> value) {     \
    using Bits = ra::cuda::BitsOf<T>;                                                          \
    return ra::bit_cast<T>(                                                                    \
        ra::cuda::swap_if<scope>((Bits*)at, ra::bit_cast<Bits>(old), ra::bit_cast<Bits>(value))); \
  }

RA_ATOMICS(, ra::cuda::DEVICE_SCOPE)
RA_ATOMICS(_block, ra::cuda::BLOCK_SCOPE)
RA_ATOMICS(_system, ra::cuda::SYSTEM_SCOPE)
