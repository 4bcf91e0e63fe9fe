// Tasks that a pool's workers begin at once, while the thread that wants them done goes on with something else.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>

#include "thread_pool.h"

namespace ladder {

class Job {
 public:
  // Begins task(0) to task(count - 1). A single task is left to `work`, which is quicker than waking a worker.
  Job(ThreadPool& pool, int count, std::function<void(int)> task);
  Job(const Job&) = delete;
  // Drops the tasks that have not begun, and waits for the others.
  ~Job();

  // Runs tasks until all are done, or for about this long. Returns whether all are done, or throws a task's error.
  bool work(double seconds);

 private:
  struct Tasks {
    std::function<void(int)> run;
    int count;
    std::atomic<int> next{0}, finished{0};
    std::atomic<bool> has_failed{false};
    std::exception_ptr error;

    bool run_next();
  };

  ThreadPool& pool_;
  std::shared_ptr<Tasks> tasks_;  // The pool's queue may hold them longer than this job lasts.
};

}  // namespace ladder
