#include <absl/strings/str_cat.h>

#include <filesystem>

#include "cli/commands.h"
#include "cli/input_kind.h"
#include "cli/ranks.h"
#include "problems/bundle_adjustment/colmap/files/formats.h"

namespace piazzi::cli {
namespace {

// A model is a folder. The names of both formats count, since a reader takes whichever it finds.
void ListModelFiles(const Settings& settings, Outputs& outputs) {
  namespace colmap = internal::colmap;
  std::vector<std::filesystem::path> names;
  for (int part = 0; part < colmap::kPartCount; ++part) {
    for (const ColmapFormat format : {ColmapFormat::kText, ColmapFormat::kBinary}) {
      names.emplace_back(colmap::FileName(static_cast<colmap::Part>(part), format));
    }
  }
  for (const auto& name : names) outputs.Spare("a file of the input model", settings.input / name);
  if (settings.output.empty()) return;
  for (const auto& name : names) outputs.Add("a file of the output model", settings.output / name);
}

struct SolveRequest {
  Settings settings;
  InputKinds kinds = MakeInputKinds();
  InputKind* kind = nullptr;  // The input's.
  Conditions conditions;
  std::optional<Job> job = {};  // It outlives Run(), so that nothing waits for its end.

  Status Run() {
    kind = &KindOf(settings.input, kinds);
    if (const std::vector<std::string> unmet = conditions.Unmet(); !unmet.empty()) {
      return InvalidInput(
          absl::StrCat(unmet[0], ", but ", settings.input, " is read as a ", kind->name()));
    }
    job.emplace(settings, kind->GuessShape(settings));
    if (std::error_code ignored; std::filesystem::is_directory(settings.input, ignored)) {
      ListModelFiles(settings, job->outputs());
    }
    kind->Solve(*job);
    return {};
  }
};

}  // namespace

Command SolveCommand() {
  const auto request = std::make_shared<SolveRequest>();
  Settings& settings = request->settings;
  std::vector<Flag> flags = {
      Required(TextFlag("input", "PATH", settings.input,
                        "A BAL or g2o file, plain or compressed, or a COLMAP model's folder")),
      TextFlag("-o,--output", "PATH", settings.output, "Write the result, in the input's format")};
  for (const Flag& flag : JobFlags(settings)) flags.push_back(flag);
  for (const Flag& flag : SolverFlags(settings)) flags.push_back(flag);
  for (const Flag& flag : LongRunFlags(settings)) flags.push_back(flag);
  for (const auto& kind : request->kinds) {
    for (Flag& flag : kind->Flags()) {
      flag.group = "For a " + kind->name();
      flags.push_back(request->conditions.Add(
          flag, "a " + kind->name(),
          [&chosen = request->kind, &kind] { return chosen == kind.get(); }));
    }
  }
  const auto run = [request] {
    Status status = RunOnRanks(request->settings, [&] { return request->Run(); });
    if (!status.ok() || HasCompany()) request->job.reset();
    return status;
  };
  return {"solve", "Adjust a bundle or a pose graph", flags, run, {}};
}

}  // namespace piazzi::cli
