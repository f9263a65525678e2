// What a host-compiled kernel and the fiber runtime know of each other.

// The most that one lane can pass to the others in one exchange.
#define RA_HOST_SLOT_BYTES 128

struct RaHostRuntime {
  // Runs `body` for each thread of one block. Returns null, or what went wrong.
  const char* (*run_block)(void (*body)(const char* arguments, unsigned thread),
                           const char* arguments, unsigned threads, unsigned wave,
                           bool cooperative, unsigned long long block);
  // Waits for the whole block.
  void (*barrier)();
  // Posts a value and waits for the whole wave. Returns the wave's slots.
  const unsigned char* (*exchange)(const void* value, unsigned bytes);
  // Makes the launch fail when its current block ends.
  void (*fail)(const char* message);
  // The block that runs at `turn`.
  unsigned long long (*block_at)(unsigned long long turn, unsigned long long blocks);
  bool (*is_shuffled)();
};

struct RaHostLaunch {
  const RaHostRuntime* runtime;
  unsigned grid[3];
  unsigned threads;
  unsigned long long argument_bytes;
};
