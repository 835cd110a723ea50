// Renders a Page. Text reaches the document only through Text(), and the script reads only numbers.
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "report/assets.h"
#include "report/charts.h"
#include "report/page.h"

namespace piazzi::report {
namespace {

using absl::StrAppend;
using absl::StrAppendFormat;
using absl::StrCat;
using absl::StrFormat;

// A browser shows bytes that are not UTF-8 as U+FFFD, and never lets them swallow what follows.
std::string Text(const std::string& text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

template <typename T>
std::string Base64(const std::vector<T>& values) {
  return absl::Base64Escape(
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
}

std::string Seconds(double seconds) {
  return seconds < 0.9995 ? StrFormat("%.3g ms", 1e3 * seconds)
                          : StrFormat("%.*f s", seconds < 100 ? 2 : 0, seconds);
}

std::string Section(const char* id, const std::string& title, const std::string& body,
                    bool wide = false) {
  return StrFormat("<section id=\"%s\"%s><h2>%s</h2>%s</section>\n", id,
                   wide ? " class=\"wide\"" : "", Text(title), body);
}

std::string Row(const std::string& label, const std::string& text) {
  return StrCat("<tr><th>", Text(label), "</th><td>", Text(text), "</td></tr>");
}

std::string Headline(const Page& page, const Summary& summary) {
  const auto tile = [](const std::string& label, const std::string& value) {
    return StrCat("<div><dt>", Text(label), "</dt><dd>", value, "</dd></div>");
  };
  std::string tiles = tile("Result", Name(summary.termination));
  tiles += tile("Cost", StrFormat("%.5g &rarr; %.5g", summary.initial_cost, summary.final_cost));
  if (const auto& [before, after] = page.tallies; after) {
    tiles +=
        tile("RMS " + page.measure, StrCat(before ? StrFormat("%.4g &rarr; ", before->rms()) : "",
                                           StrFormat("%.4g", after->rms())));
  }
  if (page.reconstruction && page.reconstruction->median_error[kAfter] >= 0) {
    const auto& [before, after] = page.reconstruction->median_error;
    tiles += tile("Median error", StrCat(before >= 0 ? StrFormat("%.4g &rarr; ", before) : "",
                                         StrFormat("%.4g", after)));
  }
  tiles +=
      tile("Iterations", StrCat(summary.iterations.empty() ? 0 : summary.iterations.back().index));
  tiles += tile("Time", Seconds(summary.total_seconds));
  return StrCat("<header class=\"wide\"><h1>", Text(page.title), "</h1><p>", Text(page.subtitle),
                "</p><dl>", tiles, "</dl></header>\n");
}

// What the course of the solve says about the result.
std::vector<std::string> Doubts(const Summary& summary) {
  constexpr int kManyCgSteps = 400;
  std::vector<std::string> doubts;
  if (summary.termination == Termination::kStalled) {
    doubts.push_back(
        "The solve stalled, which wrong derivatives, noise in the residuals or poor "
        "conditioning can cause: " +
        summary.message + ".");
  } else if (summary.termination != Termination::kConverged) {
    doubts.push_back("The solve stopped before any tolerance was met: " + summary.message + ".");
  }
  const auto slow =
      std::count_if(summary.iterations.begin(), summary.iterations.end(),
                    [](const Iteration& step) { return step.linear_iterations >= kManyCgSteps; });
  if (slow > 0) {
    doubts.push_back(
        StrFormat("Poor conditioning: conjugate gradients took %d steps or more in %d of "
                  "the iterations. A direct linear solver may get further.",
                  kManyCgSteps, slow));
  }
  return doubts;
}

std::string Warnings(const Page& page, const Summary& summary) {
  std::string items;
  for (const auto& list : {Doubts(summary), summary.warnings, page.warnings}) {
    for (const std::string& warning : list) {
      const std::string item = StrCat("<li>", Text(warning), "</li>");
      if (items.find(item) == std::string::npos) items += item;
    }
  }
  return items.empty() ? "" : Section("warnings", "Warnings", StrCat("<ul>", items, "</ul>"), true);
}

std::string Figures(const Page& page) {
  std::string panels;
  bool thinned = false, coloured = false;
  for (const Stage stage : {kBefore, kAfter}) {
    const std::optional<Figure>& figure = page.figures[stage];
    if (!figure) continue;
    thinned = thinned || figure->thinned;
    coloured = coloured || !figure->colours.empty();
    StrAppendFormat(&panels,
                    R"(<figure><canvas class="scene" data-points="%s" data-lines="%s" )"
                    R"(data-cameras="%s" data-frusta="%s" data-colours="%s">)"
                    R"(</canvas><figcaption>%s</figcaption></figure>)",
                    Base64(figure->points), Base64(figure->lines), Base64(figure->cameras),
                    Base64(figure->frusta), Base64(figure->colours),
                    stage == kBefore ? "Before" : "After");
  }
  if (panels.empty()) return "";
  return Section(
      "scene", "Scene",
      StrCat(R"(<div class="panels">)", panels, R"(</div><p class="note">)",
             coloured ? R"(<label><input type="checkbox" id="true" checked>true colours</label> )"
                      : "",
             R"(<span id="legend">)", Text(page.measure),
             " </span>Drag to turn, with Shift to move. Ctrl and the wheel zoom; a "
             "double click resets.",
             thinned ? " An even sample is shown." : "", "</p>"),
      true);
}

std::string Stacks(const Page& page) {
  std::string panels;
  for (const Stack& stack : page.stacks) {
    const size_t count = std::max<size_t>(stack.labels.size(), 1);
    StrAppendFormat(&panels,
                    R"(<figure><canvas class="stack" width="%d" height="%d" style="--aspect:%.4g" )"
                    R"(data-channels="%d" data-samples="%s"></canvas><figcaption>%s)",
                    stack.width, stack.height, stack.aspect, stack.channels, Base64(stack.samples),
                    Text(stack.caption));
    for (const std::string& label : stack.labels)
      StrAppend(&panels, " <span hidden>", Text(label), "</span>");
    if (count > 1) {
      StrAppendFormat(&panels, R"(<input type="range" aria-label="Slice" max="%d" value="%d">)",
                      count - 1, count / 2);
    }
    panels += "</figcaption></figure>";
  }
  if (panels.empty()) return "";
  return Section("pictures", page.stacks_title,
                 StrCat(R"(<div class="panels">)", panels, R"(</div><p class="note">)",
                        Text(page.stacks_note), "</p>"),
                 true);
}

std::string Times(const Summary& summary) {
  std::pair<const char*, double> phases[] = {{"Set-up", summary.setup_seconds},
                                             {"Residuals and Jacobians", summary.linearize_seconds},
                                             {"Linear solver", summary.linear_solver_seconds},
                                             {"Trying steps", summary.step_seconds},
                                             {"The rest", 0}};
  double counted = 0;
  for (const auto& phase : phases) counted += phase.second;
  const double total = std::max({summary.total_seconds, counted, 1e-12});
  phases[4].second = total - counted;
  std::string rows;
  for (const auto& [name, seconds] : phases) {
    StrAppendFormat(&rows,
                    R"(<tr><th>%s</th><td class="bar"><div style="width:%.1f%%"></div></td>)"
                    R"(<td class="number">%s</td><td class="number">%.0f%%</td></tr>)",
                    name, 100 * seconds / total, Seconds(seconds), 100 * seconds / total);
  }
  return StrCat("<table>", rows, "</table>");
}

std::string PlanTable(const Summary& summary) {
  constexpr double kMebibyte = 1 << 20;
  const Plan& plan = summary.plan;
  const bool gpu = plan.device == Device::kGpu;
  std::string memory =
      StrFormat("%.1f MiB", static_cast<double>(summary.peak_host_bytes) / kMebibyte);
  if (plan.device != Device::kCpu) {
    StrAppendFormat(&memory, ", and %.1f MiB on the GPU",
                    static_cast<double>(summary.peak_device_bytes) / kMebibyte);
  }
  return StrCat(
      "<table>",
      Row("Method", StrFormat("%s, %s, %s precision",
                              gpu ? StrCat("GPU with ", Name(plan.evaluate), " evaluation")
                              : plan.device == Device::kOpenCl ? "OpenCL"
                                                               : "CPU",
                              Name(plan.linear_solver), Name(plan.precision))),
      Row("Reason", plan.reason), Row("Memory", memory), "</table>");
}

std::string Residuals(const Page& page) {
  if (!page.tallies[kAfter]) return "";
  std::string rows;
  for (const auto& [name, length] : page.worst) {
    StrAppendFormat(&rows, R"(<tr><td>%s</td><td class="number">%.4g</td></tr>)", Text(name),
                    length);
  }
  const char* before = page.tallies[kBefore] ? R"(<i class="before"></i>before )" : "";
  return Section(
             "histogram", "Residuals",
             StrCat(
                 Histogram(page), R"(<p class="note axis">)", Text(page.measure), before,
                 R"(<i class="after"></i>after<br>The first bar takes all that are shorter.</p>)")) +
         Section("worst", "Worst residuals", StrCat("<table>", rows, "</table>"));
}

std::string IntrinsicsTable(const Reconstruction& reconstruction) {
  constexpr size_t kShown = 6;
  std::string rows[2];
  for (size_t i = 0; i < reconstruction.intrinsics.size(); ++i) {
    const auto& [camera, names, values] = reconstruction.intrinsics[i];
    std::string& row = rows[i < kShown ? 0 : 1];
    StrAppend(&row, "<tr><th>", Text(camera), "</th><td>");
    for (size_t k = 0; k < values[kAfter].size(); ++k) {
      const bool changed = k < values[kBefore].size() && values[kBefore][k] != values[kAfter][k];
      StrAppendFormat(&row, R"(<span class="value">%s %s%.7g</span> )", Text(names[k]),
                      changed ? StrFormat("%.7g &rarr; ", values[kBefore][k]) : "",
                      values[kAfter][k]);
    }
    row += "</td></tr>";
  }
  std::string html = StrCat("<table>", rows[0], "</table>");
  if (rows[1].empty()) return html;
  return StrCat(html, "<details><summary>", reconstruction.intrinsics.size() - kShown,
                " more of the ", reconstruction.cameras, " cameras</summary><table>", rows[1],
                "</table></details>");
}

std::string WorstImages(const Reconstruction& reconstruction) {
  constexpr size_t kListed = 10;
  std::vector<const Reconstruction::Image*> images;
  for (const Reconstruction::Image& image : reconstruction.images) {
    if (image.median_error[kAfter] >= 0) images.push_back(&image);
  }
  std::stable_sort(images.begin(), images.end(), [](const auto* a, const auto* b) {
    return a->median_error[kAfter] > b->median_error[kAfter];
  });
  std::string rows = "<tr><th>image<th>observations<th>median error";
  for (size_t i = 0; i < std::min(kListed, images.size()); ++i) {
    StrAppendFormat(
        &rows, R"(<tr><td style="width:100%%">%s<td class="number">%d<td class="number">%.4g)",
        Text(images[i]->name), images[i]->observations, images[i]->median_error[kAfter]);
  }
  return StrCat("<table>", rows, "</table>");
}

std::string ReconstructionSections(const Page& page) {
  if (!page.reconstruction || page.reconstruction->median_error[kAfter] < 0) return "";
  const Reconstruction& reconstruction = *page.reconstruction;
  std::string fields;
  for (const ErrorField& field : reconstruction.fields) {
    std::string note;
    const std::string chart = FieldChart(field, note);
    StrAppend(&fields, "<figure>", chart, R"(<figcaption class="note">)", Text(field.caption), ": ",
              note, "</figcaption></figure>");
  }
  return StrCat(
      Section("intrinsics", "Intrinsics", IntrinsicsTable(reconstruction), true),
      Section("images", "Error by image",
              ImageErrorChart(reconstruction) +
                  R"(<p class="note axis">median error in pixels, in the images' order)"
                  R"(<i class="before"></i>before <i class="after"></i>after</p>)"),
      Section("worst-images", "Worst images", WorstImages(reconstruction)),
      Section(
          "frame", "Error across the frame",
          StrCat(R"(<div class="panels">)", fields,
                 R"(</div><p class="note">Lines lead from observations to their projections, on )"
                 "average. A pattern means that the camera model does not fit the lens.</p>")),
      Section("tracks", "Track lengths",
              StrCat(TrackChart(reconstruction),
                     R"(<p class="note axis">points by their number of observations; )",
                     Reconstruction::kLongestTrack, " takes all above it</p>")));
}

std::string Details(const Page& page, const Summary& summary) {
  constexpr size_t kMaxRows = 1000;
  std::string facts = Row("Stopped", summary.message), steps;
  facts += Row("Size", StrFormat("%d parameters, %d residual rows", summary.parameters,
                                 summary.residual_rows));
  for (const auto& [label, text] : page.facts) facts += Row(label, text);
  for (size_t k = 0; k < std::min(kMaxRows, summary.iterations.size()); ++k) {
    const Iteration& step = summary.iterations[k];
    StrAppendFormat(
        &steps, "<tr><td>%d<td>%.8e<td>%.2e<td>%.2e<td>%.3g<td>%.2e<td>%d<td>%.4f<td>%s",
        step.index, step.cost, step.gradient_norm, step.step_norm, step.gain, step.radius,
        step.linear_iterations, step.seconds, step.accepted ? "" : "rejected");
  }
  return StrCat(
      "<table>", facts,
      "</table><details><summary>Iterations</summary><table><tr><th>step<th>cost<th>gradient"
      "<th>length<th>gain<th>radius<th>CG<th>seconds<th>",
      steps, "</table></details>");
}

}  // namespace

std::string ToHtml(const Page& page, const Summary& summary) {
  std::string html = StrCat(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<meta name=\"generator\" content=\"Piazzi ",
      kVersion,
      "\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
      "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n<title>",
      Text(page.title), "</title>\n<style>", kStyle, "</style></head><body><main>\n");
  StrAppend(&html, Headline(page, summary), Warnings(page, summary), Figures(page), Stacks(page),
            ReconstructionSections(page));
  StrAppend(
      &html,
      Section("cost", "Cost against time",
              CostChart(summary.iterations) +
                  (summary.iterations.empty()
                       ? ""
                       : R"(<p class="note axis">seconds; a hollow mark is a rejected step</p>)")),
      "<div>", Section("time", "Where the time went", Times(summary)),
      Section("plan", "Plan", PlanTable(summary)), "</div>", Residuals(page),
      Section("details", "Details", Details(page, summary), true));
  StrAppend(&html, "</main><script>", kScript, "</script></body></html>\n");
  return html;
}

}  // namespace piazzi::report
