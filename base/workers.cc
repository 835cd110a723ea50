#include "base/workers.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "base/control_groups.h"
#include "base/stopwatch.h"

namespace piazzi::internal {
namespace {

// Spins until done(), for about as long as the serial stretches of a solve last. It yields, so that
// it takes little from threads that have work.
template <typename Done>
bool SpinUntil(const Done& done) {
  constexpr double kSpinSeconds = 5e-4;
  constexpr int kLooksPerYield = 32;
  for (const Stopwatch stopwatch; stopwatch.seconds() < kSpinSeconds; std::this_thread::yield()) {
    for (int look = 0; look < kLooksPerYield; ++look) {
      if (done()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
  }
  return false;
}

// One call's offer of work. A slot outlives every call, so threads may look at it at any time.
class alignas(64) Slot {
 public:
  bool Claim() { return !claimed_.exchange(true, std::memory_order_acquire); }
  bool has_seats() const { return state_.load() >= kSeat; }

  void Open(int seats, const FunctionRef<void(int)>& work) {
    work_ = &work;
    std::fegetenv(&environment_);
    state_.store(seats * kSeat);
  }

  void Run(int seat) {
    try {
      (*work_)(seat);
    } catch (...) {
      if (!failed_.exchange(true)) exception_ = std::current_exception();
    }
  }

  // Takes a seat if there is one, and works.
  bool Help() {
    uint64_t state = state_.load(std::memory_order_relaxed);
    do {
      if (state < kSeat) return false;
    } while (!state_.compare_exchange_weak(state, state - kSeat + 1, std::memory_order_acquire));
    std::fesetenv(
        &environment_);  // The caller's rounding, so that bits do not depend on who works.
    Run(static_cast<int>(state / kSeat));
    state_.fetch_sub(1, std::memory_order_release);
    return true;
  }

  // Waits for the helpers that have begun, and frees the slot.
  std::exception_ptr Close() {
    state_.fetch_and(kSeat - 1);
    const auto done = [this] { return state_.load(std::memory_order_acquire) == 0; };
    if (!done() && !SpinUntil(done)) {
      while (!done()) std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
    std::exception_ptr exception = std::exchange(exception_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    claimed_.store(false, std::memory_order_release);
    return exception;
  }

 private:
  static constexpr uint64_t kSeat = uint64_t{1} << 32;

  std::atomic<uint64_t> state_ = 0;  // kSeat for each free seat, and 1 for each helper at work.
  std::atomic<bool> claimed_ = false, failed_ = false;
  const FunctionRef<void(int)>* work_ = nullptr;
  std::fenv_t environment_ = {};
  std::exception_ptr exception_;
};

class Workers {
 public:
  void Run(int helpers, const FunctionRef<void(int)>& work) {
    int place = 0;
    while (place < kSlots && !slots_[place].Claim()) ++place;
    if (place == kSlots) return work(0);
    // Several callers at once share a thread for each processor.
    const int wanted = std::max(helpers, std::min((place + 1) * helpers, processors_ - 1));
    if (wanted > asked_.load(std::memory_order_relaxed)) Start(wanted);
    for (int used = used_.load(); used <= place && !used_.compare_exchange_weak(used, place + 1);) {
    }
    Slot& slot = slots_[place];
    slot.Open(helpers, work);
    if (sleeping_.load() > 0) Wake(helpers);
    slot.Run(0);
    if (const std::exception_ptr exception = slot.Close()) std::rethrow_exception(exception);
  }

 private:
  static constexpr int kSlots = 64;

  // If the system refuses a thread, it is not asked again for as many.
  void Start(int helpers) {
    const std::lock_guard lock(mutex_);
    const ScopedSignalBlock block;
    const auto serve = [](void* workers) -> void* { static_cast<Workers*>(workers)->Serve(); };
    for (pthread_t thread = {}; started_ < helpers; ++started_) {
      if (pthread_create(&thread, nullptr, serve, this) != 0) break;
      pthread_detach(thread);
    }
    asked_ = std::max(asked_.load(), helpers);
  }

  void Wake(int helpers) {
    const std::lock_guard lock(mutex_);
    if (helpers >= sleeping_) return wake_.notify_all();
    for (int k = 0; k < helpers; ++k) wake_.notify_one();
  }

  [[noreturn]] void Serve() {
    const auto any_slot = [this](auto test) {
      return std::any_of(slots_.begin(), slots_.begin() + used_.load(), std::mem_fn(test));
    };
    while (true) {
      if (SpinUntil([&] { return any_slot(&Slot::Help); })) continue;
      std::unique_lock lock(mutex_);
      ++sleeping_;
      if (!any_slot(&Slot::has_seats)) wake_.wait(lock);
      --sleeping_;
    }
  }

  std::array<Slot, kSlots> slots_;
  std::atomic<int> used_ = 0;  // No later slot has ever been claimed.
  std::atomic<int> asked_ = 0, sleeping_ = 0;
  int processors_ = AvailableProcessors(), started_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

// It is never destroyed, since its threads run until the process ends. The child of a fork has none
// of them, and makes it anew in the same place.
alignas(Workers) unsigned char storage[sizeof(Workers)];
pthread_once_t made = PTHREAD_ONCE_INIT;
[[maybe_unused]] const int kForgottenInAChild =
    pthread_atfork(nullptr, nullptr, [] { made = PTHREAD_ONCE_INIT; });

Workers& TheWorkers() {
  pthread_once(&made, [] { new (storage) Workers; });
  return *std::launder(reinterpret_cast<Workers*>(storage));
}

}  // namespace

void RunWithHelpers(int helpers, FunctionRef<void(int)> work) { TheWorkers().Run(helpers, work); }

int AvailableProcessors() {
  cpu_set_t allowed;
  const int64_t count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : std::thread::hardware_concurrency();
  return static_cast<int>(std::clamp<int64_t>(count, 1, OwnGroupLimits().processors));
}

ScopedSignalBlock::ScopedSignalBlock() {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, &before_);
}

}  // namespace piazzi::internal
