// A cache in pages, and the table that says where each sequence's tokens lie.
// A bad page number (record 0) or length (record 1) is never followed. primitives/index_faults.py
// describes the record.

namespace ra::paged {
struct Place { i64 page; i32 slot; };

// How many tokens lie before a sequence's last `window`, which is 0 for no window.
RA_DEVICE i32 before_window(i32 length, i32 window) {
  return window ? greater(length - window, 0) : 0;
}

// The block table and the lengths, both dense. `capacity` is the tokens that a row's pages hold.
template <class Page, class Length> struct Table {
  using Number = Page;
  const Page* numbers;
  const Length* lengths;
  i64* faults;
  i64 pages;
  i32 columns, page_size, capacity;
  u32 magic, shift;

  RA_DEVICE void record(int which, i64 index) const {
    faults[0] = faults[1 + 2 * which] = 1;
    faults[2 + 2 * which] = index;
  }

  // The sequence's length, or -1 if it is negative or leaves no room for `more` tokens.
  RA_DEVICE i32 length(i64 sequence, i64 more) const {
    const i64 given = lengths[sequence];
    return given >= 0 && given <= capacity - more ? i32(given) : -1;
  }

  RA_DEVICE i32 checked_length(i64 sequence, i64 more) const {
    const i64 given = lengths[sequence];
    const i32 found = length(sequence, more);
    if (found < 0) record(1, given < 0 ? given : i64(u64(given) + more - 1));
    return found;
  }

  RA_DEVICE Place find(i64 sequence, i32 token) const {
    const i32 column = quotient(token, magic, shift);
    return {numbers[sequence * columns + column], token - column * page_size};
  }

  RA_DEVICE bool holds(Place place) const { return u64(place.page) < u64(pages); }
};

template <class T> struct Cache {
  T* first;
  i64 page_stride, slot_stride, head_stride, stride;

  RA_DEVICE i64 offset(Place place, i32 head) const {
    return place.page * page_stride + place.slot * slot_stride + head * head_stride;
  }
  RA_DEVICE T* row(Place place, i32 head) const {
    return first + place.page * page_stride + place.slot * slot_stride + head * head_stride;
  }
};
}  // namespace ra::paged
