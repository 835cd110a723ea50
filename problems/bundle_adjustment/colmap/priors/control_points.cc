#include "problems/bundle_adjustment/colmap/priors/control_points.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "base/files/text.h"
#include "base/guard.h"
#include "piazzi/math/internal/small_cholesky.h"
#include "problems/bundle_adjustment/colmap/errors.h"

namespace piazzi {
namespace internal::colmap {
namespace {

using ImageIndex = std::unordered_map<std::string_view, size_t>;

struct PlacedMark {
  size_t image;
  double x, y;
};

// The point that is nearest to the marks' rays. Nothing if they are all but parallel.
std::optional<Point> Triangulate(const std::vector<PlacedMark>& marks, const Links& links,
                                 const Projector& projector) {
  constexpr double kMinAngle = 1e-3;
  if (marks.empty()) return std::nullopt;
  const Point origin = projector.pose(static_cast<int32_t>(marks[0].image)).translation;
  Matrix<double, 3, 3> normal{};
  Point right{}, first{};
  double widest = 0;
  for (const PlacedMark& mark : marks) {
    const auto image = static_cast<int32_t>(mark.image);
    const Point ray = projector.Ray(
        {image, Vector<double, 2>{mark.x, mark.y} - links.centres[links.images[image].camera]});
    if (&mark == marks.data()) first = ray;
    widest = std::max(widest, Length(Cross(ray, first)));
    const Matrix<double, 3, 3> across = CrossMatrix(ray).Transposed() * CrossMatrix(ray);
    normal = normal + across;
    right = right + across * (projector.pose(image).translation - origin);
  }
  if (!(widest > kMinAngle)) return std::nullopt;
  InvertSymmetric(3, normal.entries);
  return origin + normal * right;
}

// Those in images that have observations.
std::vector<PlacedMark> PlaceMarks(const ControlPoint& control, const ImageIndex& images) {
  std::vector<PlacedMark> marks;
  for (const auto& [name, x, y] : control.marks) {
    if (!std::isfinite(x + y)) {
      throw Failure(InvalidInput("a mark of the control point " + QuotedName(control.name) +
                                 " is not finite"));
    }
    if (const auto image = images.find(name); image != images.end()) {
      marks.push_back({image->second, x, y});
    }
  }
  return marks;
}

// The first line of OpenDroneMap's list names a coordinate system.
bool NamesDegrees(std::string_view line) {
  const std::string words = absl::AsciiStrToLower(std::string(line));
  return absl::StrContains(words, "epsg:4326") || absl::StrContains(words, "epsg:4979") ||
         absl::StrContains(words, "longlat") || absl::StrContains(words, "latlong") ||
         absl::StripAsciiWhitespace(words) == "wgs84";
}

bool StartsWithNumber(std::string_view line) {
  TextScanner text("", line, 0);
  text.NextLine();
  const std::string_view word = text.Word("");
  return word.find_first_not_of("+-.0123456789") != 0;
}

// The image's name runs to the first word that has an extension. The point's name may follow.
void ReadNames(TextScanner& text, std::string& image, std::string& point) {
  std::vector<std::string> words = {std::string(text.Word("the image's name"))};
  while (text.HasField()) words.emplace_back(text.Word(""));
  auto last = std::find_if(words.begin(), words.end(), [](const std::string& word) {
    const size_t dot = word.rfind('.');
    return dot != std::string::npos && absl::ascii_isalpha(word[dot + 1]);
  });
  if (last == words.end()) last = words.begin();
  image = absl::StrJoin(words.begin(), last + 1, " ");
  if (last + 1 != words.end()) point = last[1];
}

}  // namespace

MarkedPoints::MarkedPoints(ColmapModel& model, Links& links, std::vector<ControlPoint>& controls,
                           ThreadPool& threads, std::vector<std::string>& warnings) {
  if (controls.empty()) return;
  ImageIndex images;
  for (size_t i = 0; i < model.images.size(); ++i) {
    keypoint_counts_.push_back(model.images[i].keypoints.size());
    if (links.images[i].views > 0) images.emplace(model.images[i].name, i);
  }
  uint64_t id = 0;
  for (const ColmapModel::Point& point : model.points) id = std::max(id, point.id);
  const Geometry geometry(model, links, threads);
  const Projector projector(links, geometry, model.cameras);
  std::vector<ControlPoint> usable;
  std::vector<std::string> dropped;
  for (ControlPoint& control : controls) {
    if (control.point_id && !control.marks.empty()) {
      throw Failure(InvalidInput("the control point " + QuotedName(control.name) +
                                 " has both marks and the id of a point"));
    }
    if (!control.point_id) {
      const std::vector<PlacedMark> marks = PlaceMarks(control, images);
      const std::optional<Point> position = Triangulate(marks, links, projector);
      if (!position) {
        dropped.push_back(QuotedName(control.name));
        continue;
      }
      ColmapModel::Point& point = model.points.emplace_back();
      control.point_id = point.id = ++id;
      position->Store(point.position.data());
      for (const auto& [index, x, y] : marks) {
        ColmapModel::Image& image = model.images[index];
        point.track.push_back({image.id, static_cast<uint32_t>(image.keypoints.size())});
        image.keypoints.push_back({x, y, id});
      }
      ++count_;
    }
    usable.push_back(std::move(control));
  }
  const std::string cause =
      "control points that are not marked in two separate images of the model: " +
      absl::StrJoin(dropped, ", ");
  if (usable.empty()) throw Failure(InvalidInput("there are only " + cause));
  if (!dropped.empty()) warnings.push_back("left out " + cause);
  controls = std::move(usable);
  if (count_ > 0) links = Link(model, threads);
}

void MarkedPoints::RemoveFrom(ColmapModel& model) const {
  model.points.resize(model.points.size() - count_);
  for (size_t i = 0; i < keypoint_counts_.size(); ++i) {
    model.images[i].keypoints.resize(keypoint_counts_[i]);
  }
}

}  // namespace internal::colmap

Result<std::vector<ControlPoint>> ReadControlPoints(const std::string& path, double sigma) {
  return internal::Guard([&]() -> Result<std::vector<ControlPoint>> {
    internal::TextScanner text(path);
    bool more = text.NextLine(), geographic = false;
    if (more && !internal::colmap::StartsWithNumber(text.line())) {
      if (text.line().find('\r') != std::string_view::npos) text.Fail("the first line runs on");
      geographic = internal::colmap::NamesDegrees(text.line());
      more = text.NextLine();
    }
    std::vector<ControlPoint> controls;
    std::map<std::array<double, 3>, size_t> known;
    std::set<std::string> names;
    for (; more; more = text.NextLine()) {
      std::array<double, 3> position = {text.Number("X"), text.Number("Y"), text.Number("Z")};
      if (geographic) std::swap(position[0], position[1]);
      ControlPoint::Mark mark{"", text.Number("the pixel's x"), text.Number("the pixel's y")};
      std::string name = absl::StrCat("line ", text.line_number());
      internal::colmap::ReadNames(text, mark.image_name, name);
      const auto [entry, is_new] = known.try_emplace(position, controls.size());
      if (is_new && !names.insert(name).second) {
        text.Fail("the control point " + internal::QuotedName(name) +
                  " had another position before");
      }
      if (is_new) controls.push_back({name, position, sigma, geographic});
      controls[entry->second].marks.push_back(std::move(mark));
    }
    if (controls.empty()) {
      text.Fail("the file has no control point; expected X Y Z PIXEL_X PIXEL_Y IMAGE_NAME [NAME]");
    }
    return controls;
  });
}

}  // namespace piazzi
