// A thread pool.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>

namespace ladder {

// The caller takes tasks too, and never waits for a worker to wake. Workers spin for a millisecond after their last
// task, since the steps of a pass are far shorter than a wake-up, and then they sleep.
class ThreadPool {
 public:
  // Returns the process's pool of this size, which counts the caller. A forked child gets new ones.
  static ThreadPool& of_size(int threads);

  int size() const { return size_; }

  // Runs task(0) to task(count - 1). If the pool is already at work, the caller runs them all itself.
  void for_each(int count, const std::function<void(int)>& task);

  // Asks the workers to run a task so many times, after those that were posted before. It must not throw.
  void post(int times, std::function<void()> task);
  // Runs the first posted task once, and returns whether there was one.
  bool run_posted();

  // Returns whether this is a forked child's copy of the pool, which has none of the workers.
  bool is_inherited() const;

 private:
  explicit ThreadPool(int size);
  void wake_workers(int wanted);
  void work();
  bool run_one_task();

  const int size_;
  const void* const registry_;
  std::atomic<int> workers_{0};
  std::atomic<bool> busy_{false};

  // The tasks of `for_each`, which stay in place until `unfinished_` is 0.
  alignas(64) std::atomic<int> unclaimed_{0};
  std::atomic<int> unfinished_{0};
  const std::function<void(int)>* task_ = nullptr;
  int count_ = 0;

  alignas(64) std::atomic<int> sleepers_{0};
  std::atomic<bool> has_posted_{false};
  std::deque<std::pair<int, std::function<void()>>> posted_;
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::exception_ptr error_;
};

}  // namespace ladder
