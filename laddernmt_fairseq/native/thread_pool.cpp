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

ThreadPool::ThreadPool(int size) : size_(size), registry_(registry) {}

bool ThreadPool::is_inherited() const { return registry_ != registry; }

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
  task_ = &task;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  wake_workers(count - 1);
  while (run_one_task()) continue;
  while (!spin([this] { return unfinished_ == 0; })) continue;
  std::exception_ptr error = std::exchange(error_, nullptr);
  busy_ = false;
  if (error) std::rethrow_exception(error);
}

void ThreadPool::post(int times, std::function<void()> task) {
  wake_workers(times);
  if (!workers_) return;
  {
    std::lock_guard lock(mutex_);
    posted_.emplace_back(times, std::move(task));
    has_posted_ = true;
  }
  wake_workers(0);  // One may have fallen asleep meanwhile.
}

bool ThreadPool::run_posted() {
  if (!has_posted_) return false;
  std::unique_lock lock(mutex_);
  if (posted_.empty()) return false;
  std::function<void()> task = posted_.front().second;
  if (--posted_.front().first == 0) posted_.pop_front();
  has_posted_ = !posted_.empty();
  lock.unlock();
  task();
  return true;
}

void ThreadPool::wake_workers(int wanted) {
  wanted = std::min(wanted, size_ - 1);
  if (!sleepers_ && workers_ >= wanted) return;
  std::lock_guard lock(mutex_);
  work_arrived_.notify_all();
  try {
    for (; workers_ < wanted; ++workers_) std::thread(&ThreadPool::work, this).detach();
  } catch (const std::system_error&) {
    // The system allows no more threads, so those that exist do the work.
  }
}

void ThreadPool::work() {
  auto has_work = [this] { return unclaimed_ > 0 || has_posted_; };
  for (Clock::time_point last_task = Clock::now();;) {
    if (spin(has_work)) {
      while (run_one_task() || run_posted()) continue;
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
