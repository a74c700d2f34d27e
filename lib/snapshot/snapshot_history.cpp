#include "snapshot/snapshot_history.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <regex>
#include <set>

#include "base/hash.h"
#include "base/publish.h"

namespace stagecoach {
namespace {

constexpr std::string_view kLatestSteps = "steps.jsonl";
constexpr size_t kLeastPiece = 256;

void write_steps(const fs::path& path, const History& history, Range steps) {
  File file = File::create(path);
  write_history(file, history, steps);
  file.sync();
}

void add_piece(const fs::path& folder, const std::set<fs::path>& earlier, const History& history, Range steps) {
  const std::string stem = fmt::format("{:012}-{:012}-", steps.begin, steps.end - 1);
  for (const fs::path& piece : earlier) {
    if (!piece.filename().string().starts_with(stem)) continue;
    std::error_code no_links;
    fs::create_hard_link(piece, folder / piece.filename(), no_links);
    if (!no_links) return;
  }
  write_steps(folder / stem, history, steps);
  fs::rename(folder / stem, folder / (stem + file_checksum(folder / stem) + ".jsonl"));
}

}  // namespace

std::set<fs::path> history_pieces(const fs::path& snapshot) {
  const std::regex name(R"(\d{12}-\d{12}-[0-9a-f]{16}\.jsonl)");
  std::set<fs::path> pieces;
  std::error_code missing;
  for (const fs::path& path : fs::directory_iterator(snapshot / kEarlierSteps, missing)) {
    if (std::regex_match(path.filename().string(), name)) pieces.insert(path);
  }
  return pieces;
}

void write_snapshot_history(const fs::path& snapshot, const fs::path& previous, const History& history, size_t steps) {
  const fs::path folder = snapshot / kEarlierSteps;
  size_t done = 0;
  // The last step is in no piece, since its record may yet gain a validation loss.
  if (steps > kLeastPiece) {
    make_folder(folder);
    const std::set<fs::path> earlier = previous.empty() ? std::set<fs::path>() : history_pieces(previous);
    for (size_t length = 0; (length = std::bit_floor(steps - 1 - done)) >= kLeastPiece; done += length) {
      add_piece(folder, earlier, history, {done + 1, done + length + 1});
    }
    sync_folder(folder);
  }
  write_steps(snapshot / kLatestSteps, history, {done + 1, steps + 1});
}

History read_snapshot_history(const fs::path& snapshot) {
  History history;
  const auto add = [&](const fs::path& path) { std::ranges::move(read_history(path), std::back_inserter(history)); };
  for (const fs::path& piece : history_pieces(snapshot)) {
    if (piece.filename().string().ends_with(file_checksum(piece) + ".jsonl")) add(piece);
  }
  add(snapshot / kLatestSteps);
  return history;
}

}  // namespace stagecoach
