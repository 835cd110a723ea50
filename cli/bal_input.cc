#include "base/files/text.h"
#include "base/guard.h"
#include "cli/input_kind.h"
#include "cli/scene_text.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "report/scene.h"

namespace piazzi::cli {
namespace {

class BalKind final : public InputKind {
 public:
  std::string name() const override { return "BAL file"; }

  // Whatever might start with a number. Its reader says what else is wrong.
  bool Accepts(const std::string& path) const override {
    return FirstWord(path).find_first_not_of("+-0123456789") != 0;
  }

  internal::ProblemShape GuessShape(const Settings& settings) const override {
    SceneStatistics size;
    if (FirstWord(settings.input).empty()) return {};
    // The reader will say what is wrong with a header.
    const Status header = internal::Guard([&] {
      internal::TextScanner text(settings.input);
      text.NextLine();
      for (int64_t* count : {&size.cameras, &size.points, &size.observations}) {
        *count = text.Integer("", 0, INT32_MAX);
      }
      return Status();
    });
    return header.ok() ? ShapeOfScene(size, BalScene::kCameraSize) : internal::ProblemShape();
  }

  void Solve(Job& job) override {
    const Settings& settings = job.settings();
    if (!settings.output.empty()) internal::CheckWritable(settings.output);
    BalScene& scene = scene_ = *ReadBal(settings.input, job.context());
    const SceneStatistics before = *Inspect(scene, job.context());
    job.Begin(DescribeSize(before));
    if (job.page()) AddScene(report::kBefore, internal::ViewOf(scene), *job.page());
    const Summary summary = *piazzi::Solve(scene, job.options(), job.context(), settings.loss);
    if (!settings.output.empty()) {
      internal::ThrowIfError(WriteBal(scene, settings.output, job.context()));
    }
    if (job.page()) AddScene(report::kAfter, internal::ViewOf(scene), *job.page());
    NoteScene(before, *Inspect(scene, job.context()), job);
    job.Finish(summary);
  }

  std::string Describe(const std::string& path) const override {
    return DescribeScene(*Inspect(*ReadBal(path)));
  }

 private:
  BalScene scene_;
};

}  // namespace

std::unique_ptr<InputKind> BalInput() { return std::make_unique<BalKind>(); }

}  // namespace piazzi::cli
