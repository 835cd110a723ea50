#include <array>
#include <optional>

#include "base/files/parallel_text.h"
#include "base/stacked_bytes.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/base/span.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "problems/bundle_adjustment/check_scene.h"
#include "problems/bundle_adjustment/partition.h"

namespace piazzi {
namespace {

using internal::AppendInteger;
using internal::AppendNumber;

// Threads format runs of lines with append(line, text), and write them in order.
template <typename Append>
void WriteLines(int64_t count, internal::ThreadPool& threads, internal::OutputFile& file,
                const Append& append) {
  constexpr int64_t kRun = 4096;
  WriteInOrder(count, kRun, threads, file, [&](internal::Range lines, std::string& text) {
    for (int64_t i = lines.begin; i < lines.end; ++i) append(i, text);
  });
}

class BalWriter {
 public:
  BalWriter(const std::string& path, internal::ThreadPool& threads,
            const std::array<int64_t, 3>& counts)
      : threads_(threads), file_(path) {
    std::string header;
    for (const int64_t count : counts) AppendInteger(header, count);
    header.back() = '\n';
    file_.Write(header);
  }

  void WriteObservations(const BalScene& scene) {
    WriteLines(scene.observation_count(), threads_, file_, [&](int64_t i, std::string& text) {
      AppendInteger(text, scene.camera_indices[i]);
      AppendInteger(text, scene.point_indices[i]);
      AppendNumber(text, scene.pixels[2 * i]);
      AppendNumber(text, scene.pixels[2 * i + 1], '\n');
    });
  }
  void WriteValues(Span<const double> values) {
    WriteLines(values.size(), threads_, file_,
               [&](int64_t i, std::string& text) { AppendNumber(text, values[i], '\n'); });
  }
  void Commit() { file_.Commit(); }

 private:
  internal::ThreadPool& threads_;
  internal::OutputFile file_;
};

}  // namespace

// The first rank writes, and fetches the others' shares piece by piece.
Status WriteBal(const BalScene& scene, const std::string& path, Context context) {
  const internal::Ranks ranks(context);
  return ranks.Together([&] {
    PIAZZI_RETURN_IF_ERROR(internal::CheckContents(scene, context.host().threads()));
    const std::array counts = {scene.camera_count(), ranks.Sum(scene.point_count()),
                               ranks.Sum(scene.observation_count())};
    std::optional<BalWriter> writer;
    if (ranks.first()) writer.emplace(path, context.host().threads(), counts);
    if (ranks.size() == 1) {
      writer->WriteObservations(scene);
    } else {
      GatherObservations(ranks, scene,
                         [&](const BalScene& piece) { writer->WriteObservations(piece); });
    }
    constexpr int64_t kBytes = sizeof(double);
    const internal::StackedBytes points(ranks, 3 * scene.point_count() * kBytes);
    points.Serve(scene.points.data(), [&](internal::StackedBytes::Copy fetch) {
      writer->WriteValues(scene.cameras);
      points.ForPieces([&](internal::Range bytes, char* buffer) {
        fetch(bytes, buffer);
        writer->WriteValues({reinterpret_cast<const double*>(buffer), bytes.size() / kBytes});
      });
      writer->Commit();
    });
    return Status();
  });
}

}  // namespace piazzi
