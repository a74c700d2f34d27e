#include "infer/exact_match.h"

#include <unordered_map>
#include <unordered_set>

#include "base/hash.h"
#include "infer/bulk_job.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

std::string abridged(std::string_view text) {
  constexpr size_t kMostBytes = 60;
  return text.size() <= kMostBytes ? std::string(text)
                                   : std::string(text.substr(0, character_start(text, kMostBytes))) + "...";
}

}  // namespace

ExactMatch measure_exact_match(World& world, const InferenceSettings& settings, std::optional<size_t> max_tokens) {
  constexpr size_t kMostCounted = 20'000;
  constexpr size_t kMostShown = 10;
  // The pass for the loss gives the warnings.
  BulkJob job(world, Console(false), settings, true);
  const size_t longest = job.outline().longest_expected;
  ExactMatch result;
  std::map<std::pair<std::string, std::string>, size_t> counts;
  std::unordered_set<std::uint64_t> expected_hashes;
  std::unordered_map<std::uint64_t, size_t> wrong_by_hash;
  job.run(Console(world.is_root()), {.max_tokens = max_tokens.value_or(longest + longest / 4 + 4), .sampling = {}},
          [&](BulkJob::Questions questions, std::span<const Answer> answers) {
            for (size_t index = 0; index < answers.size(); ++index, ++result.records) {
              const std::string whole = questions[index].expected.value_or("");
              const std::string_view expected = strip_spaces(whole);
              const std::string_view output = strip_spaces(answers[index].text);
              expected_hashes.insert(hash_text(expected));
              if (expected == output) {
                ++result.right;
                continue;
              }
              ++wrong_by_hash[hash_text(output)];
              const std::pair key(abridged(expected), abridged(output));
              if (counts.size() < kMostCounted || counts.contains(key)) ++counts[key];
            }
          });
  for (const auto& [hash, count] : wrong_by_hash) result.unexpected += expected_hashes.contains(hash) ? 0 : count;
  for (const auto& [texts, count] : counts) result.confusions.push_back({texts.first, texts.second, count});
  std::ranges::stable_sort(result.confusions, std::greater(), &ExactMatch::Confusion::count);
  result.confusions.resize(std::min(result.confusions.size(), kMostShown));
  return result;
}

}  // namespace stagecoach
