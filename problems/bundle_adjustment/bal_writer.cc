#include <algorithm>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/internal/guard.h"
#include "piazzi/base/internal/text.h"
#include "piazzi/base/span.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "piazzi/problems/bundle_adjustment/internal/check_scene.h"

namespace piazzi {
namespace {

using internal::AppendInteger;
using internal::AppendNumber;

// Threads format runs of lines with append(line, text), and write them in order.
template <typename Append>
void WriteLines(int64_t count, internal::ThreadPool& threads, internal::OutputFile& file,
                const Append& append) {
  constexpr int64_t kRun = 4096;
  const int64_t runs = internal::DivideUp(count, kRun);
  std::vector<std::string> texts(threads.OrderedBuffers(runs));
  threads.ForOrdered(
      runs,
      [&](int64_t run, int buffer) {
        std::string text = std::move(texts[buffer]);  // Keeps threads off shared cache lines.
        text.clear();
        for (int64_t i = run * kRun; i < std::min(count, (run + 1) * kRun); ++i) append(i, text);
        texts[buffer] = std::move(text);
      },
      [&](int64_t, int buffer) { file.Write(texts[buffer]); });
}

}  // namespace

Status WriteBal(const BalScene& scene, const std::string& path, Context context) {
  PIAZZI_RETURN_IF_ERROR(internal::CheckContents(scene));
  return internal::Guard([&] {
    internal::ThreadPool& threads = context.host().threads();
    internal::OutputFile file(path);
    std::string header;
    AppendInteger(header, scene.camera_count());
    AppendInteger(header, scene.point_count());
    AppendInteger(header, scene.observation_count(), '\n');
    file.Write(header);
    WriteLines(scene.observation_count(), threads, file, [&](int64_t i, std::string& text) {
      AppendInteger(text, scene.camera_indices[i]);
      AppendInteger(text, scene.point_indices[i]);
      AppendNumber(text, scene.pixels[2 * i]);
      AppendNumber(text, scene.pixels[2 * i + 1], '\n');
    });
    for (const Span<const double> values :
         {Span<const double>(scene.cameras), Span<const double>(scene.points)}) {
      WriteLines(values.size(), threads, file,
                 [&](int64_t i, std::string& text) { AppendNumber(text, values[i], '\n'); });
    }
    file.Commit();
    return Status();
  });
}

}  // namespace piazzi
