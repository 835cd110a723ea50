// A BAL file is a line of three counts, a line for each observation, and then the values of the
// cameras and points, with any number on a line.
//
// It is read in blocks, which threads parse in pieces straight into the scene's arrays. A first,
// fast pass counts each piece's lines, which tells it where its observations belong. Of several
// ranks, each keeps an even part of the observations and of the points.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <limits>

#include "base/collectives.h"
#include "base/files/text.h"
#include "base/guard.h"
#include "base/large_vector.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "problems/bundle_adjustment/partition.h"

namespace piazzi {
namespace {

using internal::Range;
using internal::TextScanner;

constexpr int64_t kPieceBytes = 1 << 16;
constexpr int64_t kPiecesPerThread = 4;

struct Piece {
  std::string_view text;
  int64_t lines = 0, records = 0;  // A record is a line that has a field.
  int64_t lines_before = 0, records_before = 0;
  std::vector<double> values;  // Of cameras and points.
  bool parsed = false;
};

class BalReader {
 public:
  BalReader(const std::string& path, internal::ThreadPool& threads, const internal::Ranks& ranks)
      : path_(path),
        ranks_(ranks),
        threads_(threads),
        pieces_(kPiecesPerThread * threads.size()),
        blocks_(path, kPieceBytes * kPiecesPerThread * threads.size()) {}

  BalScene Read() && {
    ReadBlock(ReadHeader());
    for (std::string_view block; !(block = blocks_.Next()).empty();) ReadBlock(block);
    if (records_ < observations_) {
      Fail(absl::StrCat("the file ends after ", records_, " of its ", observations_,
                        " observations"));
    }
    if (missing_values() > 0) {
      Fail(absl::StrCat("the file ends ", missing_values(), " values short of its ", cameras_,
                        " cameras and ", points_, " points"));
    }
    return std::move(scene_);
  }

 private:
  // Returns what follows the header in its block.
  std::string_view ReadHeader() {
    for (std::string_view block; !(block = blocks_.Next()).empty();) {
      TextScanner text(path_, block, lines_);
      const bool found = text.NextLine();
      lines_ = text.line_number();
      if (!found) continue;
      constexpr int64_t kMax = std::numeric_limits<int32_t>::max();
      cameras_ = static_cast<int32_t>(text.Integer("the number of cameras", 0, kMax));
      points_ = static_cast<int32_t>(text.Integer("the number of points", 0, kMax));
      observations_ = text.Integer("the number of observations", 0, kMax);
      text.EndLine();
      own_observations_ = Range{0, observations_}.Part(ranks_.rank(), ranks_.size());
      const Range points = Range{0, points_}.Part(ranks_.rank(), ranks_.size());
      own_values_ = {camera_values() + 3 * points.begin, camera_values() + 3 * points.end};
      Reserve();
      const size_t newline = block.find('\n', text.line().data() - block.data());
      return newline == std::string_view::npos ? std::string_view() : block.substr(newline + 1);
    }
    Fail("the file is empty; expected the numbers of cameras, points and observations");
  }

  // Reserves what the header claims, as far as the file could hold it. Pages that are reserved and
  // never reached cost nothing.
  void Reserve() {
    constexpr int64_t kTrustedNumbers = int64_t{1} << 28;
    const int64_t bytes = blocks_.file().size();
    const int64_t numbers = 4 * observations_ + missing_values();
    if (numbers > (bytes >= 0 ? bytes / 2 : kTrustedNumbers)) return;
    scene_.cameras.reserve(camera_values());
    internal::ReserveLarge(scene_.points, own_values_.size());
    internal::ReserveLarge(scene_.camera_indices, own_observations_.size());
    internal::ReserveLarge(scene_.point_indices, own_observations_.size());
    internal::ReserveLarge(scene_.pixels, 2 * own_observations_.size());
  }

  void ReadBlock(std::string_view block) {
    const size_t share = block.size() / pieces_.size();
    int64_t count = 0;
    for (; !block.empty(); ++count) {
      const size_t size = std::min(block.find('\n', share), block.size() - 1) + 1;
      pieces_[count].text = block.substr(0, size);
      block.remove_prefix(size);
    }
    threads_.For(count, [&](int64_t piece, int) { CountLines(pieces_[piece]); });
    for (int64_t piece = 0; piece < count; ++piece) {
      pieces_[piece].lines_before = std::exchange(lines_, lines_ + pieces_[piece].lines);
      pieces_[piece].records_before = std::exchange(records_, records_ + pieces_[piece].records);
    }
    const int64_t observations = Intersection({0, records_}, own_observations_).size();
    scene_.camera_indices.resize(observations);
    scene_.point_indices.resize(observations);
    scene_.pixels.resize(2 * observations);

    threads_.For(count, [&](int64_t piece, int) {
      pieces_[piece].parsed = internal::Guard([&] {
                                Parse(pieces_[piece]);
                                return Status();
                              }).ok();
    });
    for (int64_t piece = 0; piece < count; ++piece) TakeValues(pieces_[piece]);
  }

  void CountLines(Piece& piece) const {
    TextScanner text(path_, piece.text, 0);
    int64_t records = 0;
    while (text.NextLine()) ++records;
    piece.records = records;
    piece.lines = text.line_number();
  }

  void Parse(Piece& piece) {
    TextScanner text(path_, piece.text, piece.lines_before);
    for (int64_t k = piece.records_before; k < observations_ && text.NextLine(); ++k) {
      const int64_t i = k - own_observations_.begin;
      if (i < 0 || k >= own_observations_.end) continue;
      scene_.camera_indices[i] = text.Index("the observation's camera", cameras_);
      scene_.point_indices[i] = text.Index("the observation's point", points_);
      scene_.pixels[2 * i] = text.Number("the observation's x");
      scene_.pixels[2 * i + 1] = text.Number("the observation's y");
      text.EndLine();
    }
    std::vector<double> values = std::move(piece.values);  // Keeps threads off shared cache lines.
    values.clear();
    const auto room = static_cast<size_t>(missing_values());
    while (text.NextLine()) {
      while (text.HasField()) {
        if (values.size() == room) {
          text.Fail(absl::StrCat("the file goes on after its ", observations_, " observations, ",
                                 cameras_, " cameras and ", points_, " points"));
        }
        values.push_back(text.Number("a value of a camera or point"));
      }
    }
    piece.values = std::move(values);
  }

  void TakeValues(Piece& piece) {
    // Parsing a faulty piece again, in order, gives the file's first error at any thread count.
    if (!piece.parsed || piece.values.size() > static_cast<size_t>(missing_values())) Parse(piece);
    const Range found{values_, values_ + static_cast<int64_t>(piece.values.size())};
    const auto keep = [&](Range wanted, std::vector<double>& target) {
      const Range common = Intersection(found, wanted);
      if (common.size() == 0) return;
      const auto first = piece.values.begin() + (common.begin - found.begin);
      target.insert(target.end(), first, first + common.size());
    };
    keep({0, camera_values()}, scene_.cameras);
    keep(own_values_, scene_.points);
    values_ = found.end;
  }

  int64_t camera_values() const { return int64_t{BalScene::kCameraSize} * cameras_; }
  int64_t missing_values() const { return camera_values() + int64_t{3} * points_ - values_; }

  [[noreturn]] void Fail(const std::string& cause) const {
    internal::FailAtLine(path_, std::max<int64_t>(lines_, 1), cause);
  }

  const std::string& path_;
  const internal::Ranks& ranks_;
  internal::ThreadPool& threads_;
  std::vector<Piece> pieces_;
  internal::TextBlocks blocks_;
  int32_t cameras_ = 0, points_ = 0;  // As the header gives them.
  int64_t observations_ = 0;
  Range own_observations_, own_values_;
  int64_t lines_ = 0, records_ = 0, values_ = 0;  // Read so far; the header is not a record.
  BalScene scene_;
};

}  // namespace

Result<BalScene> ReadBal(const std::string& path, Context context) {
  const internal::Ranks ranks(context);
  return Together(ranks, [&]() -> Result<BalScene> {
    Result<BalScene> scene = internal::Guard([&]() -> Result<BalScene> {
      return BalReader(path, context.host().threads(), ranks).Read();
    });
    if (!scene.ok()) internal::CheckIntact(path);
    if (scene.ok() && ranks.size() > 1) MakePartition(ranks, *scene);
    return scene;
  });
}

}  // namespace piazzi
