#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>

#include "schedules/drawing.h"
#include "schedules/tracks.h"

namespace stagecoach {
namespace {

constexpr size_t kLeastWidth = 40;
constexpr size_t kMostWidth = 10'000;

enum class Detail { kLabels, kLetters, kShades };

struct Scale {
  Detail detail;
  size_t columns;
};

/// Where it can, gives the shortest action a whole number of columns, so that equal times look equal.
Scale choose_scale(const Tracks& tracks, size_t room) {
  double shortest = tracks.length;
  size_t last_microbatch = 0;
  for (const Track& track : tracks.rows) {
    for (const Span& span : track.spans) {
      if (span.end > span.start) shortest = std::min(shortest, span.end - span.start);
      last_microbatch = std::max(last_microbatch, span.action.microbatch);
    }
  }
  const double units = tracks.length / shortest;
  const size_t label = 1 + fmt::formatted_size("{}", last_microbatch);
  for (const size_t each : {label + 1, label, size_t{1}}) {
    const double columns = std::round(units * static_cast<double>(each));
    if (columns > static_cast<double>(room)) continue;
    return {each == 1 ? Detail::kLetters : Detail::kLabels, static_cast<size_t>(columns)};
  }
  return {tracks.longest_row <= room ? Detail::kLetters : Detail::kShades, room};
}

std::string draw_actions(const Track& track, double length, const Scale& scale) {
  const auto column = [&](double time) {
    return static_cast<size_t>(std::clamp(time / length, 0.0, 1.0) * static_cast<double>(scale.columns) + 0.5001);
  };
  std::string line(scale.columns, '.');
  for (const auto& [action, start, end] : track.spans) {
    if (column(end) <= column(start)) continue;
    const size_t size = column(end) - column(start);
    const char upper = letter(action.kind);
    const char mark = track.on_alternate_stage(action) ? static_cast<char>(std::tolower(upper)) : upper;
    std::string cell(size, mark);
    if (scale.detail == Detail::kLabels) {
      const std::string label = fmt::format("{}{}", mark, action.microbatch);
      cell = fmt::format("{:-<{}} ", label, size - 1).substr(0, size);
    }
    line.replace(column(start), size, cell);
  }
  return line;
}

std::string draw_shades(const Track& track, double length, size_t columns) {
  std::string line;
  for (const Shares& shares : slices(track, length, columns)) {
    const double busy = std::accumulate(shares.begin(), shares.end(), 0.0);
    line += busy > 0.9 ? '#' : busy > 0.5 ? '+' : busy > 0.1 ? ':' : '.';
  }
  return line;
}

std::vector<std::string> key_entries(const Tracks& tracks, Detail detail) {
  if (detail == Detail::kShades) return {"# over 90% busy", "+ over 50%", ": over 10%", ". idle"};
  std::vector<std::string> entries;
  entries.reserve(tracks.kinds.size() + 3);
  for (const ActionKind kind : tracks.kinds) entries.push_back(fmt::format("{} {}", letter(kind), meaning(kind)));
  entries.emplace_back(". idle");
  if (detail == Detail::kLabels) entries.emplace_back("number: microbatch");
  if (tracks.several_stages) entries.emplace_back("lower case: a rank's every other stage");
  return entries;
}

std::string wrapped(const std::vector<std::string>& entries, size_t width) {
  std::string text;
  std::string line;
  for (const std::string& entry : entries) {
    if (!line.empty() && line.size() + 3 + entry.size() > width) {
      text += line + '\n';
      line.clear();
    }
    line += (line.empty() ? "" : "   ") + entry;
  }
  return text + line + '\n';
}

}  // namespace

std::string draw_text(const Timeline& timeline, size_t width) {
  const Tracks tracks(timeline);
  if (tracks.rows.empty()) return "";
  width = std::clamp(width, kLeastWidth, kMostWidth);
  const size_t digits = fmt::formatted_size("{}", tracks.rows.back().rank);
  const auto heading = [&](size_t rank) { return fmt::format("rank {:>{}}  ", rank, digits); };
  const size_t margin = heading(0).size();
  const Scale scale = choose_scale(tracks, width - margin);

  std::string text;
  for (const Track& track : tracks.rows) {
    std::string line = scale.detail == Detail::kShades ? draw_shades(track, tracks.length, scale.columns)
                                                       : draw_actions(track, tracks.length, scale);
    line.erase(line.find_last_not_of(' ') + 1);
    text += heading(track.rank) + line + '\n';
  }
  text += fmt::format("{:<{}}0{:>{}}\n", "time", margin, fmt::format(" {:.6g}", timeline.makespan), scale.columns - 1);
  return text + wrapped(key_entries(tracks, scale.detail), width);
}

}  // namespace stagecoach
