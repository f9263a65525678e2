// ra_spread: runs a grid's blocks in shares on several cores, and returns when all have ended.
// Signals: it is one call for Python, so no handler's exception can leave a kernel half done.
// Threads: any number may call it. Each works on its own grid too, and so needs no free worker.

#include <pthread.h>

namespace workers {
// Runs blocks [first, last). Returns null, or what went wrong.
using Entry = const char* (*)(const void* launch, const char* arguments, u64 first, u64 last);

struct Grid {
  Entry entry;
  const void* launch;
  const char* arguments;
  u64 blocks;
  unsigned shares, started, ended;
  const char* failure;
  Grid* next;
};

static struct Pool {
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t has_work = PTHREAD_COND_INITIALIZER, has_ended = PTHREAD_COND_INITIALIZER;
  Grid* waiting = nullptr;  // the grids with shares that nobody has started
  unsigned threads = 0;
} pool;

// The lock is held on entry and on return.
static void run_share(Grid& grid) {
  const u64 share = grid.started++;
  if (grid.started == grid.shares) {
    Grid** link = &pool.waiting;
    while (*link != &grid) link = &(*link)->next;
    *link = grid.next;
  }
  pthread_mutex_unlock(&pool.lock);
  const u64 each = grid.blocks / grid.shares, extra = grid.blocks % grid.shares;
  const u64 first = share * each + (share < extra ? share : extra);
  const char* failure = grid.entry(grid.launch, grid.arguments, first, first + each + (share < extra));
  pthread_mutex_lock(&pool.lock);
  if (!grid.failure) grid.failure = failure;
  if (++grid.ended == grid.shares) pthread_cond_broadcast(&pool.has_ended);
}

static void* serve(void*) {
  pthread_mutex_lock(&pool.lock);
  for (;;) {
    while (!pool.waiting) pthread_cond_wait(&pool.has_work, &pool.lock);
    run_share(*pool.waiting);
  }
}

static void grow_to(unsigned threads) {
  for (pthread_t thread; pool.threads < threads && !pthread_create(&thread, nullptr, serve, nullptr);)
    ++pool.threads;
}

// A forked child has none of the workers, and none of the other callers.
__attribute__((constructor)) static void start_anew_in_a_child() {
  pthread_atfork(nullptr, nullptr, [] { pool = Pool{}; });
}
}  // namespace workers

extern "C" __attribute__((visibility("default")))
const char* ra_spread(workers::Entry entry, const void* launch, const char* arguments, u64 blocks,
                      unsigned shares) {
  using namespace workers;
  pthread_mutex_lock(&pool.lock);
  grow_to(shares - 1);
  Grid grid = {entry, launch, arguments, blocks, shares, 0, 0, nullptr, pool.waiting};
  pool.waiting = &grid;
  for (unsigned share = 1; share < shares; ++share) pthread_cond_signal(&pool.has_work);
  while (grid.started < shares) run_share(grid);
  while (grid.ended < shares) pthread_cond_wait(&pool.has_ended, &pool.lock);
  pthread_mutex_unlock(&pool.lock);
  return grid.failure;
}
