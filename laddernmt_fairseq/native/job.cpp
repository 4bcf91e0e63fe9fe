#include "job.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

namespace ladder {

Job::Job(ThreadPool& pool, int count, std::function<void(int)> task) : pool_(pool), tasks_(std::make_shared<Tasks>()) {
  tasks_->run = std::move(task);
  tasks_->count = count;
  if (count > 1) pool.post(count, [tasks = tasks_] { tasks->run_next(); });
}

Job::~Job() {
  int begun = std::min(tasks_->next.exchange(tasks_->count), tasks_->count);
  while (tasks_->finished < begun && !pool_.is_inherited()) std::this_thread::yield();
}

bool Job::work(double seconds) {
  auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (tasks_->finished < tasks_->count) {
    // While the workers end this job's last tasks, this thread takes their place in later jobs.
    if (!tasks_->run_next() && !pool_.run_posted()) std::this_thread::yield();
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  if (tasks_->error) std::rethrow_exception(tasks_->error);
  return true;
}

bool Job::Tasks::run_next() {
  if (next >= count) return false;
  int number = next++;
  if (number >= count) return false;
  try {
    run(number);
  } catch (...) {
    if (!has_failed.exchange(true)) error = std::current_exception();
  }
  ++finished;
  return true;
}

}  // namespace ladder
