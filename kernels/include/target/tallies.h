// Atomic updates of counters, in a block's shared memory or in the device's.

namespace ra {
#if RA_HOST
// A block's threads run one at a time, but blocks run on several cores.
template <bool SHARED, class T> RA_DEVICE void tally_add(T* cell, T amount) {
  if constexpr (SHARED) *cell += amount;
  else __atomic_fetch_add(cell, amount, __ATOMIC_RELAXED);
}

template <bool SHARED, class T> RA_DEVICE void tally_max(T* cell, T value) {
  T seen = __atomic_load_n(cell, __ATOMIC_RELAXED);
  while (seen < value && !__atomic_compare_exchange_n(cell, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
}
#else
template <bool SHARED, class T> RA_DEVICE void tally_add(T* cell, T amount) {
  atomicAdd(cell, amount);
}

// A stale read only costs an update that changes nothing.
template <bool SHARED, class T> RA_DEVICE void tally_max(T* cell, T value) {
  if (*cell < value) atomicMax(cell, value);
}
#endif
}  // namespace ra
