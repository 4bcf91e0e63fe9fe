#include "thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <system_error>
#include <thread>
#include <utility>

namespace ladder {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto kSpinTime = std::chrono::milliseconds(1);

// Pools are never destroyed, so no thread has to be joined at exit, or in a child that lacks it.
struct Registry {
  std::mutex mutex;
  std::map<int, ThreadPool*> pools;
};

Registry* registry = [] {
  pthread_atfork(nullptr, nullptr, [] { registry = new Registry; });
  return new Registry;
}();

// Spins for a moment, and returns whether `ready` came true. If not, it lets another thread have the core.
template <class Condition>
bool spin(Condition ready) {
  for (int turn = 0; turn < 500; ++turn) {
    if (ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

ThreadPool& ThreadPool::of_size(int threads) {
  std::lock_guard lock(registry->mutex);
  ThreadPool*& pool = registry->pools[threads];
  if (!pool) pool = new ThreadPool(threads);
  return *pool;
}

void ThreadPool::for_each(int count, const std::function<void(int)>& task) {
  if (size_ == 1 || count == 1 || busy_.exchange(true)) {
    for (int number = 0; number < count; ++number) task(number);
    return;
  }
  start_workers(std::min(size_, count) - 1);
  task_ = &task;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  if (sleepers_) {
    std::lock_guard lock(mutex_);
    work_arrived_.notify_all();
  }
  while (run_one_task()) continue;
  while (!spin([this] { return unfinished_ == 0; })) continue;
  std::exception_ptr error = std::exchange(error_, nullptr);
  busy_ = false;
  if (error) std::rethrow_exception(error);
}

void ThreadPool::start_workers(int wanted) {
  try {
    for (; workers_ < wanted; ++workers_) std::thread(&ThreadPool::work, this).detach();
  } catch (const std::system_error&) {
    // The system allows no more threads, so those that exist do the work.
  }
}

void ThreadPool::work() {
  auto has_work = [this] { return unclaimed_ > 0; };
  for (Clock::time_point last_task = Clock::now();;) {
    if (spin(has_work)) {
      while (run_one_task()) continue;
      last_task = Clock::now();
    } else if (Clock::now() - last_task > kSpinTime) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      if (!has_work()) work_arrived_.wait(lock);
      --sleepers_;
      last_task = Clock::now();
    }
  }
}

bool ThreadPool::run_one_task() {
  int left = unclaimed_;
  while (left > 0 && !unclaimed_.compare_exchange_weak(left, left - 1)) continue;
  if (left == 0) return false;
  try {
    (*task_)(count_ - left);
  } catch (...) {
    std::lock_guard lock(mutex_);
    error_ = std::current_exception();
  }
  --unfinished_;
  return true;
}

}  // namespace ladder
