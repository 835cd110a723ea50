#include "cli/ranks.h"

#include <dlfcn.h>

#include <cstdlib>
#include <memory>
#include <string_view>

#include "base/fingerprint.h"
#include "base/ranks.h"
#include "piazzi/base/communicator.h"

namespace piazzi::cli {
namespace {

// MPI ends with the process, when the first rank has printed all. A launcher kills the job as soon
// as any rank exits with an error.
std::shared_ptr<Communicator> JoinWorld() {
  // Open MPI's plug-ins need its symbols to be global.
  void* library = dlopen("libpiazzi_mpi.so", RTLD_NOW | RTLD_GLOBAL);
  void* join = library != nullptr ? dlsym(library, "PiazziJoinWorld") : nullptr;
  if (join == nullptr) {
    throw Failure(Unavailable(std::string("several ranks need a build with MPI: ") + dlerror()));
  }
  std::shared_ptr<Communicator> joined;
  reinterpret_cast<void (*)(std::shared_ptr<Communicator>*)>(join)(&joined);
  static const std::shared_ptr<Communicator> world = std::move(joined);
  if (world->size() == 1) {
    throw Failure(Unavailable(
        "the launcher has started several ranks, but MPI does not join them; use the mpirun of the "
        "MPI that Piazzi was built with, or srun --mpi=pmix, or else --alone"));
  }
  return {world.get(), [](Communicator*) {}};
}

}  // namespace

bool HasCompany() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* count = std::getenv(name)) return std::string_view(count) != "1";
  }
  return false;
}

std::vector<Flag> LongRunFlags(Settings& settings) {
  Checkpointing& checkpoint = settings.options.checkpoint;
  std::vector<Flag> flags = {
      TextFlag("--checkpoint", "FILE", checkpoint.path, "Save the progress now and then"),
      NumberFlag("--checkpoint-interval", "SECONDS", checkpoint.interval_seconds, "How often"),
      SwitchFlag("--resume", checkpoint.resume, "Go on from the checkpoint, if there is one"),
      SwitchFlag("--alone", settings.alone, "Under mpirun or srun, do not join the other ranks")};
  for (Flag& flag : flags) flag.group = "Long runs";
  return flags;
}

Status RunOnRanks(Settings& settings, const std::function<Status()>& body) {
  if (settings.alone || !HasCompany()) return body();
  settings.context.communicator = JoinWorld();
  const internal::Ranks ranks(settings.context.communicator.get());
  if (!ranks.first()) {
    settings.quiet = true;
    settings.report.clear();
  }
  const Status status = ranks.Together([&] {
    const auto length = static_cast<int64_t>(settings.output.size());
    ranks.RequireSame(internal::Fingerprint().AddArray(settings.output.data(), length).value(),
                      "outputs (--alone keeps ranks apart)");
    return body();
  });
  return ranks.first() ? status : Status(status.code(), "");
}

}  // namespace piazzi::cli
