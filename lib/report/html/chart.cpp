#include "report/html/chart.h"

#include <fmt/core.h>

#include <limits>

#include "base/units.h"
#include "schedules/svg.h"

namespace stagecoach {
namespace {

// In pixels.
constexpr double kLeft = 60;
constexpr double kRight = 44;
constexpr double kTop = 10;
constexpr double kBottom = 26;

/// A curve with no more points than this has a dot on each.
constexpr size_t kMostDots = 60;

/// Maps the values from `low` to `high` onto the pixels from `start` to `end`.
struct Scale {
  double low, high, step, start, end;

  double operator()(double value) const { return start + (value - low) / (high - low) * (end - start); }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int tick = 0; low + tick * step <= high + step / 1000; ++tick) values.push_back(low + tick * step);
    return values;
  }
};

/// The left axis, or the right one. It has round ends, and room for every value.
Scale value_scale(const Chart& chart, bool shares, double bottom) {
  double low = shares || chart.axis != Chart::Axis::kFitted ? 0 : std::numeric_limits<double>::infinity();
  double high = shares ? 1 : 0;
  for (const Series& series : chart.series) {
    if (series.is_share != shares) continue;
    for (const Curve::Bin& bin : series.curve.bins()) {
      low = std::min(low, bin.least);
      high = std::max(high, bin.most);
    }
  }
  if (high - low <= 1e-4 * high) low = 0;
  if (high <= low) high = low + 1;
  double step = axis_step(1.6 * (high - low));
  if (!shares && chart.axis == Chart::Axis::kCounts) step = std::max(step, 1.0);
  // Headroom keeps a constant line off the top edge.
  const double steps_up = shares ? std::ceil(high / step - 1e-9) : std::floor(high / step + 1e-9) + 1;
  return {std::floor(low / step) * step, steps_up * step, step, bottom, kTop};
}

std::string tick_text(double value, double step) {
  if (step >= 1 && value >= 0 && value < 1e7) return format_count(static_cast<size_t>(std::llround(value)));
  return value != 0 && step < 1e-3 && value < 1e-2 ? fmt::format("{:.1e}", value) : fmt::format("{:.6g}", value);
}

std::string label(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format("<text x=\"{:.0f}\" y=\"{:.0f}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor, text);
}

std::string draw_axes(const Scale& x, const Scale& y) {
  std::string svg = label(x.start - 22, y.start + 19, "end", "step");
  for (const double value : y.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{} {:.0f}H{}"/>)", x.start, y(value), x.end);
    svg += label(x.start - 8, y(value) + 4, "end", tick_text(value, y.step));
  }
  for (const double step : x.ticks()) svg += label(x(step), y.start + 19, "middle", tick_text(step, x.step));
  return svg;
}

std::string draw_series(const Series& series, const Scale& x, const Scale& y) {
  const std::vector<Curve::Bin>& bins = series.curve.bins();
  std::string line;
  std::string band;
  std::string dots;
  for (const Curve::Bin& bin : bins) {
    const auto point = [&](double value) { return fmt::format("{:.1f},{:.1f} ", x(bin.step), y(value)); };
    line += point(bin.mean);
    band.insert(0, point(bin.most)).append(point(bin.least));
    if (bins.size() > kMostDots) continue;
    dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>step {:.0f}: {:.6g}</title></circle>)",
                        x(bin.step), y(bin.mean), bin.step, bin.mean);
  }
  const bool spread = std::ranges::any_of(bins, [](const Curve::Bin& bin) { return bin.least < bin.most; });
  return fmt::format("<g fill=\"{0}\" stroke=\"{0}\">{1}<polyline points=\"{2}\"/>{3}</g>\n", series.colour,
                     spread ? fmt::format(R"(<polygon points="{}"/>)", band) : "", line, dots);
}

}  // namespace

std::string draw_chart(const Chart& chart) {
  const double width = chart.wide ? 1140 : 540;
  const double height = chart.wide ? 320 : 220;
  const auto steps = static_cast<double>(std::max<size_t>(chart.last_step, 1));
  const Scale x{0, steps, std::max(1.0, axis_step(chart.wide ? steps : 1.6 * steps)), kLeft, width - kRight};
  const Scale left = value_scale(chart, false, height - kBottom);
  const Scale right = value_scale(chart, true, height - kBottom);

  std::string svg = draw_axes(x, left);
  if (std::ranges::any_of(chart.series, &Series::is_share)) {
    for (const double share : right.ticks()) {
      svg += label(x.end + 8, right(share) + 4, "start", fmt::format("{:.0f}%", 100 * share));
    }
  }
  std::string keys;
  for (const Series& series : chart.series) {
    if (series.curve.bins().empty()) continue;
    svg += draw_series(series, x, series.is_share ? right : left);
    if (chart.series.size() > 1) keys += key(series.name, series.colour);
  }
  return card(chart.title, keys,
              fmt::format("<svg class=\"chart\" viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"{}\">\n{}</svg>\n",
                          width, height, escaped(chart.title), svg),
              chart.wide);
}

}  // namespace stagecoach
