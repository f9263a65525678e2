// AMD's builtins that move words between lanes, for the cpu device. Each chip gets only its own.
// They follow the instruction sets' descriptions, and share no names with amd_lanes.h.

namespace ra::host {
// The lane that `lane` reads under a DPP control, or -1 if there is none.
inline int dpp_source(int control, int lane) {
  const int row = lane & ~15, place = lane & 15, count = control & 15;
  if (control < 0x100) return (lane & ~3) + (control >> lane % 4 * 2 & 3);    // quad_perm
  if (control >> 4 == 0x10) return place + count < 16 ? lane + count : -1;    // row_shl
  if (control >> 4 == 0x11) return place >= count ? lane - count : -1;        // row_shr
  if (control >> 4 == 0x12) return row + ((place - count) & 15);              // row_ror
  if (control == 0x140) return row + 15 - place;                              // row_mirror
  if (control == 0x141) return (lane & ~7) + 7 - lane % 8;                    // row_half_mirror
  if constexpr (WAVE == 64) {
    if (control == 0x130) return lane < 63 ? lane + 1 : -1;                   // wave_shl:1
    if (control == 0x142) return row - 1;                                     // row_bcast:15
    if (control == 0x143) return lane >= 32 ? 31 : -1;                        // row_bcast:31
  } else {
    if (control >> 4 == 0x15) return row + count;                             // row_share
    if (control >> 4 == 0x16) return lane ^ count;                            // row_xmask
  }
  RA_ASSERT(false, "a DPP control that this chip, or the cpu device, does not have");
  return -1;
}

// What a swap leaves in its two registers.
struct Swapped {
  u32 words[2];
  u32 operator[](int which) const { return words[which]; }
};

// The first register's upper groups of `distance` lanes trade places with the second's lower ones.
inline Swapped swap_groups(u32 first, u32 second, int distance) {
  const Swapped other = post(Swapped{{first, second}})[lane() ^ distance];
  return lane() & distance ? Swapped{{other[1], second}} : Swapped{{first, other[0]}};
}
}  // namespace ra::host

namespace ra {
inline __noinline__ u32 __builtin_amdgcn_update_dpp(u32 old, u32 word, int control, int rows,
                                                    int banks, bool zero_if_missing) {
  const auto words = host::post(word);
  const int lane = host::lane(), source = host::dpp_source(control, lane);
  if (!(rows >> lane / 16 & banks >> lane / 4 % 4 & 1)) return old;
  return source >= 0 ? words[source] : zero_if_missing ? 0 : old;
}

inline __noinline__ u32 __builtin_amdgcn_readlane(u32 word, int lane) {
  return host::post(word)[lane];
}

#if RA_WAVE == 32
inline u32 __builtin_amdgcn_permlanex16(u32, u32 word, u32 low, u32 high, bool, bool) {
  const int lane = host::lane();
  return host::post(word)[(~lane & 16) + ((u64(high) << 32 | low) >> lane % 16 * 4 & 15)];
}
#else
inline u32 __builtin_amdgcn_ds_swizzle(u32 word, int pattern) {
  RA_ASSERT(pattern < 0x8000, "the cpu device has only ds_swizzle's mode with bit masks");
  const int lane = host::lane(), kept = pattern & 31, set = pattern >> 5 & 31;
  return host::post(word)[(lane & 32) + (((lane & kept) | set) ^ pattern >> 10)];
}
#endif

#if RA_HAS_ROW_SWAPS
inline host::Swapped __builtin_amdgcn_permlane16_swap(u32 first, u32 second, bool, bool) {
  return host::swap_groups(first, second, 16);
}
inline host::Swapped __builtin_amdgcn_permlane32_swap(u32 first, u32 second, bool, bool) {
  return host::swap_groups(first, second, 32);
}
#endif
}  // namespace ra
