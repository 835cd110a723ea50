#include "python/bindings/running.h"

#include <absl/cleanup/cleanup.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <tuple>

namespace piazzi::python {
namespace {

// The GIL guards it. It is never destroyed, since CUDA may have shut down by then.
std::list<Lease::Entry>& IdleContexts() {
  static auto* idle = new std::list<Lease::Entry>;
  return *idle;
}

struct Request {
  explicit Request(Keywords& keywords) : stream(keywords.Get("_stream")) {
    constexpr int kMaxThreads = 4096;
    keywords.Read("threads", options.threads);
    keywords.Read("memory_limit", options.memory_limit);
    keywords.Read("gpu_index", options.gpu_index);
    keywords.Read("many_solves", options.many_solves);
    if (options.threads < 0 || options.threads > kMaxThreads) {
      throw nb::value_error("threads must be from 1 to 4096, or 0 for all processors");
    }
    if (options.memory_limit < 0) throw nb::value_error("memory_limit must not be negative");
    if (options.gpu_index < 0) throw nb::value_error("gpu_index must not be negative");
    if (!stream.is_none())
      options.cuda_stream = reinterpret_cast<void*>(nb::cast<uintptr_t>(stream[0]));
  }

  bool operator()(const Lease::Entry& entry) const {
    const auto key = [](const ContextOptions& of) {
      return std::tie(of.threads, of.memory_limit, of.gpu_index, of.cuda_stream, of.many_solves);
    };
    return key(entry.context.options()) == key(options);
  }

  void MoveTo(std::list<Lease::Entry>& held) const {
    std::list<Lease::Entry>& idle = IdleContexts();
    const auto found = std::find_if(idle.begin(), idle.end(), std::cref(*this));
    if (found == idle.end()) return held.push_back({stream, Context(options)});
    held.splice(held.end(), idle, found);
  }

  nb::object stream;
  ContextOptions options;
};

void GiveBack(std::list<Lease::Entry>& held) {
  constexpr size_t kMaxIdle = 8;
  std::list<Lease::Entry>& idle = IdleContexts();
  idle.splice(idle.begin(), held);
  if (idle.size() <= kMaxIdle) return;
  // Freeing a stream may run Python code, so the entry leaves the list first.
  std::list<Lease::Entry> dropped;
  dropped.splice(dropped.end(), idle, std::prev(idle.end()));
}

// The thread that finalises the interpreter may itself solve, in a __del__.
thread_local bool ends_the_interpreter = false;

void SleepIfExiting() {
  while (Py_IsInitialized() == 0 && !ends_the_interpreter) pause();
}

// Within a destructor, the compiler could leave out the unwinding that these two rely on.
__attribute__((noinline)) void TakeBackGil(PyThreadState* thread) {
  SleepIfExiting();
  const StayIfExiting stay;
  PyEval_RestoreThread(thread);
}

__attribute__((noinline)) PyGILState_STATE TakeGil() {
  SleepIfExiting();
  const StayIfExiting stay;
  return PyGILState_Ensure();
}

std::atomic<bool> interrupted = false;
void (*pythons_handler)(int) = nullptr;

void OnInterrupt(int signal) {
  interrupted = true;
  pythons_handler(signal);
}

// Python's own handler only makes a note for the interpreter, which is not running during a solve.
// This one goes in front of it and tells the solver, which looks even between steps of CG.
class InterruptHook {
 public:
  explicit InterruptHook(bool wanted) {
    if (!wanted) return;
    sigaction(SIGINT, nullptr, &action_);
    const auto handler = action_.sa_handler;
    if (handler == OnInterrupt) return;  // A solve within a callback.
    interrupted = false;
    if (handler == SIG_DFL || handler == SIG_IGN || (action_.sa_flags & SA_SIGINFO) != 0) return;
    pythons_handler = std::exchange(action_.sa_handler, OnInterrupt);
    installed_ = sigaction(SIGINT, &action_, nullptr) == 0;
  }
  InterruptHook(const InterruptHook&) = delete;
  InterruptHook& operator=(const InterruptHook&) = delete;

  ~InterruptHook() {
    if (!installed_) return;
    sigaction(SIGINT, nullptr, &action_);
    if (action_.sa_handler != OnInterrupt) return;  // A callback has set another.
    action_.sa_handler = pythons_handler;
    sigaction(SIGINT, &action_, nullptr);
  }

 private:
  struct sigaction action_ {};
  bool installed_ = false;
};

}  // namespace

Lease::Lease(Keywords& keywords) { Request(keywords).MoveTo(held_); }
Lease::~Lease() { GiveBack(held_); }

void Lease::Renew(Keywords& keywords, internal::FunctionRef<void()> release) {
  const Request request(keywords);
  if (request(held_.front())) return;
  release();
  GiveBack(held_);
  request.MoveTo(held_);
}

void ReleaseIdleContexts() {
  std::list<Lease::Entry> dropped;
  dropped.swap(IdleContexts());
}

void WithoutGil(internal::FunctionRef<void()> work) {
  ends_the_interpreter = Py_IsInitialized() == 0;
  const absl::Cleanup take_back = [thread = PyEval_SaveThread()] { TakeBackGil(thread); };
  const internal::CurrentGpuScope scope;
  work();
}

StayIfExiting::~StayIfExiting() { SleepIfExiting(); }

WithGil::WithGil() : state_(TakeGil()) {}

WithGil::~WithGil() {
  SleepIfExiting();
  PyGILState_Release(state_);
}

Monitor::Monitor(nb::handle watcher)
    : on_iteration_(watcher.attr("on_iteration")),
      on_tick_(watcher.attr("on_tick")),
      main_thread_(nb::cast<bool>(watcher.attr("main_thread"))) {}

const std::atomic<bool>* Monitor::interrupt() const {
  return main_thread_ ? &interrupted : nullptr;
}

// Taking the GIL can mean a wait of milliseconds, so without a callback it is seldom done.
Action Monitor::Report(const Iteration& step) {
  constexpr double kTickSeconds = 0.2;
  const bool tick = main_thread_ && since_tick_.seconds() >= kTickSeconds;
  if (signalled_) return Action::kStop;
  if (!tick && on_iteration_.is_none()) return Action::kContinue;
  const WithGil held;
  if (PyErr_CheckSignals() != 0) {
    signalled_ = std::make_exception_ptr(nb::python_error());
    return Action::kStop;
  }
  if (tick) {
    since_tick_ = {};
    on_tick_(ToPython(step));
  }
  const bool stop = !on_iteration_.is_none() && nb::cast<bool>(on_iteration_(ToPython(step)));
  return stop ? Action::kStop : Action::kContinue;
}

void Monitor::Run(internal::FunctionRef<void()> solve) {
  {
    const InterruptHook hook(main_thread_);
    WithoutGil(solve);
  }
  if (signalled_) std::rethrow_exception(signalled_);
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace piazzi::python
