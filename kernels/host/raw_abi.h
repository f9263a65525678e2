// What a user's kernel, compiled for the host, and the fiber runtime know of each other.

// The lanes of a wave that reached a wave operation together, and what each brought.
struct RaMeeting {
  unsigned long long present;
  unsigned words[64];
};

struct RaRawRuntime {
  RaHostRuntime common;
  // Waits for `lanes` of the wave. With none named, for those that come to the same `line`.
  const RaMeeting* (*meet)(unsigned word, unsigned long long lanes, int line);
  // Ends the calling thread.
  void (*leave)();
};

struct RaRawLaunch {
  const RaRawRuntime* runtime;
  unsigned grid[3], block[3], shared_bytes;
};
