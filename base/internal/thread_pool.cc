#include "piazzi/base/internal/thread_pool.h"

#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_pipeline.h>
#include <tbb/task_arena.h>

#include <atomic>
#include <optional>
#include <thread>

#include "piazzi/base/internal/stopwatch.h"

namespace piazzi::internal {
namespace {

// TBB rather than OpenMP: its loops do not wait for a worker that the system has descheduled.
class TbbPool final : public ThreadPool {
 public:
  explicit TbbPool(int threads) : size_(threads > 0 ? threads : tbb::info::default_concurrency()) {}

  int size() const override { return size_; }

  void Start() override {
    constexpr double kPatienceSeconds = 0.02;
    const Stopwatch stopwatch;
    std::atomic<int> arrived = 0;
    For(size_, [&](int64_t, int) {
      ++arrived;
      while (arrived < size_ && stopwatch.seconds() < kPatienceSeconds) std::this_thread::yield();
    });
  }

  void For(int64_t tasks, FunctionRef<void(int64_t, int)> body) override {
    if (tasks <= 1 || size_ == 1) {
      for (int64_t task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    // One long-lived task per worker takes indices in ascending order.
    std::atomic<int64_t> next = 0;
    const auto drain = [&](int worker) {
      try {
        for (int64_t task = next++; task < tasks; task = next++) body(task, worker);
      } catch (...) {
        next = tasks;
        throw;
      }
    };
    const int workers = tasks < size_ ? static_cast<int>(tasks) : size_;
    Run([&] { tbb::parallel_for(0, workers, drain, tbb::simple_partitioner()); });
  }

  void ForOrdered(int64_t tasks, FunctionRef<void(int64_t, int)> work,
                  FunctionRef<void(int64_t, int)> commit) override {
    const int buffers = OrderedBuffers(tasks);
    if (buffers <= 1) {
      for (int64_t task = 0; task < tasks; ++task) {
        work(task, 0);
        commit(task, 0);
      }
      return;
    }
    // The tasks in flight are consecutive and at most `buffers`, so their remainders differ.
    int64_t next = 0;
    const auto issue = [&](tbb::flow_control& flow) {
      if (next == tasks) flow.stop();
      return next++;
    };
    const auto run = [&](int64_t task) {
      work(task, static_cast<int>(task % buffers));
      return task;
    };
    const auto finish = [&](int64_t task) { commit(task, static_cast<int>(task % buffers)); };
    Run([&] {
      tbb::parallel_pipeline(
          buffers, tbb::make_filter<void, int64_t>(tbb::filter_mode::serial_in_order, issue) &
                       tbb::make_filter<int64_t, int64_t>(tbb::filter_mode::parallel, run) &
                       tbb::make_filter<int64_t, void>(tbb::filter_mode::serial_in_order, finish));
    });
  }

 private:
  void Run(FunctionRef<void()> loop) {
    if (!arena_) {
      if (size_ > tbb::info::default_concurrency()) {
        oversubscription_.emplace(tbb::global_control::max_allowed_parallelism, size_);
      }
      arena_.emplace(size_);
    }
    // Isolation keeps a thread that waits in an inner loop from starting a task of an outer one.
    arena_->execute([&] { tbb::this_task_arena::isolate(loop); });
  }

  int size_;
  std::optional<tbb::global_control> oversubscription_;
  std::optional<tbb::task_arena> arena_;
};

}  // namespace

std::unique_ptr<ThreadPool> MakeThreadPool(int threads) {
  return std::make_unique<TbbPool>(threads);
}

}  // namespace piazzi::internal
