#include <doctest/doctest.h>

#include <random>
#include <set>

#include "data/prefix_tree.h"
#include "data/tree_survey.h"

namespace stagecoach::test {
namespace {

using Tokens = std::vector<Token>;

/// Examples of a few system prompts, with questions from a small alphabet. The last two positions are targets.
class Prompted final : public Dataset {
 public:
  Prompted(std::uint64_t seed, size_t prompts, size_t prompt_length, bool pairs = false) {
    std::mt19937_64 random(seed);
    summary_ = {.samples = 50, .examples = true, .stop_token = {}, .chat_template = "", .preferences = pairs};
    for (size_t index = 0; index < summary_.samples; ++index) {
      Tokens prompt(prompt_length, static_cast<Token>(10 + random() % prompts));
      for (size_t more = random() % 6; more > 0; --more) prompt.push_back(static_cast<Token>(random() % 2));
      Sample& sample = samples_.emplace_back();
      for (size_t side = 0; side < (pairs ? 2 : 1); ++side) {
        if (side > 0) sample.cuts = {sample.tokens.size()};
        const auto answer = static_cast<Token>(random() % 2);
        sample.tokens.insert(sample.tokens.end(), prompt.begin(), prompt.end());
        sample.tokens.push_back(answer);
        sample.labels.resize(sample.tokens.size() - 2, kNoTarget);
        sample.labels.insert(sample.labels.end(), {answer, static_cast<Token>(random() % 2)});
      }
      summary_.longest_sample = std::max(summary_.longest_sample, sample.tokens.size());
    }
    summary_.common_tokens = prompts == 1 ? prompt_length - 1 : 0;
  }

  const DataSummary& summary() const override { return summary_; }
  void read(size_t index, Sample& sample) const override { sample = samples_.at(index); }
  std::uint64_t fingerprint() const override { return 0; }

 private:
  DataSummary summary_;
  std::vector<Sample> samples_;
};

Tokens part_of(const Batch& batch, const Tokens& list, size_t sequence) {
  const auto part = std::span(list).first(batch.offsets[sequence + 1]).subspan(batch.offsets[sequence]);
  return {part.begin(), part.end()};
}

/// Following each sequence's spans must give its tokens and its labels.
void check_tree(const Batch& batch, const SpanTree& tree) {
  for (size_t own = tree.prefixes; own < tree.microbatches(); ++own) {
    for (size_t sequence = tree.sequences_in(own).begin; sequence < tree.sequences_in(own).end; ++sequence) {
      size_t end = batch.offsets[sequence + 1] - batch.offsets[sequence];
      Tokens tokens(end);
      Tokens labels(end, kNoTarget);
      REQUIRE(tree.microbatch_of(tree.last_span(sequence)) == own);
      for (size_t span = tree.last_span(sequence); span != SpanTree::kNoParent; span = tree.parents[span]) {
        const size_t microbatch = tree.microbatch_of(span);
        const Range rows = tree.rows(span);
        REQUIRE((microbatch == own || microbatch < tree.prefixes));
        REQUIRE(tree.parts[span].first_position + rows.size() == end);
        end -= rows.size();
        std::ranges::copy(std::span(tree.tokens).subspan(rows.begin, rows.size()), &tokens[end]);
        for (const SpanTree::Target& target : tree.targets_in(microbatch)) {
          const size_t row = tree.first_row(microbatch) + static_cast<size_t>(target.row);
          if (static_cast<size_t>(target.sequence) != sequence || !rows.contains(row)) continue;
          labels[end + row - rows.begin] = target.label;
          CHECK((microbatch == own || batch.sequences_per_sample == 1));
        }
      }
      CHECK(tokens == part_of(batch, batch.tokens, sequence));
      CHECK(labels == part_of(batch, batch.labels, sequence));
    }
  }
}

size_t distinct_starts(const Batch& batch) {
  std::set<Tokens> starts;
  for (size_t sequence = 0; sequence < batch.sequences(); ++sequence) {
    for (Tokens start = part_of(batch, batch.tokens, sequence); !start.empty(); start.pop_back()) starts.insert(start);
  }
  return starts.size();
}

TEST_CASE("a tree holds every sequence and target, whatever the sizes and limits") {
  std::mt19937_64 random(1);
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    const Prompted data(seed, 1 + random() % 4, 1 + random() % 300, seed % 3 == 0);
    Sharing sharing{.replicas = 1 + random() % 3, .common_tokens = data.summary().common_tokens};
    if (seed % 4 == 0) sharing.most_prefix_tokens = random() % 400;
    if (seed % 5 == 0) sharing.most_prefix_spans = random() % 6;
    const size_t batch_size = 1 + random() % 20;
    const size_t microbatch_size = 1 + random() % 5;
    Batch batch;
    Sampler(data, true, seed).fill(random() % 50, batch_size, microbatch_size, sharing, batch);
    const size_t certain = sharing.certain_prefix(batch_size, microbatch_size);
    size_t targets = 0;
    for (const SpanTree& tree : batch.trees) {
      if (tree.microbatches() == 0) continue;
      check_tree(batch, tree);
      targets += tree.targets.size();
      CHECK(tree.first_row(tree.prefixes) <= std::max(sharing.most_prefix_tokens, certain));
      CHECK(tree.starts[tree.prefixes].span <= std::max(sharing.most_prefix_spans, prefix_pieces(certain)));
    }
    CHECK(targets == batch.targets());
  }
}

TEST_CASE("each prefix is computed once, but for a last token that keeps a microbatch from being empty") {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Prompted data(seed, 3, 40);
    Batch batch;
    Sampler(data, true, seed).fill(0, 16, 1 + seed % 8, {}, batch);
    CHECK(batch.computed_tokens() >= distinct_starts(batch));
    CHECK(batch.computed_tokens() < distinct_starts(batch) + batch.sequences());
  }
}

TEST_CASE("where the prefixes have no room, examples that share go to one microbatch") {
  const Prompted data(1, 4, 100);
  Batch batch;
  Sampler(data, false, 0).fill(0, 48, 12, {.most_prefix_tokens = 0}, batch);
  CHECK(batch.trees[0].prefixes == 0);
  // Four prompts, and at most one more at each cut.
  CHECK(batch.computed_tokens() <= 7 * 100 + 48 * 6);
}

TEST_CASE("a recurrent model's prefixes have few spans") {
  const Prompted data(3, 12, 40);
  const auto spans = [&](bool keeps_states) {
    return survey_trees(data, {.keeps_states = keeps_states}, {true, 1, 48, 1, 4}).prefix_spans;
  };
  REQUIRE(spans(false) > Sharing::kMostStates);
  CHECK(spans(true) <= Sharing::kMostStates);
}

TEST_CASE("the limits that a survey finds change none of the trees that it saw") {
  const Prompted data(2, 6, 60);
  const Sharing roomy{.most_prefix_tokens = 300};
  const TreeSurvey survey = survey_trees(data, roomy, {true, 7, 10, 2, 15});
  CHECK(survey.complete);
  Sampler sampler(data, true, 7);
  size_t largest = 0;
  for (size_t position = 0; position < 150; position += 10) {
    Batch expected;
    Batch found;
    sampler.fill(position, 10, 2, roomy, expected);
    sampler.fill(position, 10, 2,
                 {.most_prefix_tokens = survey.prefix_tokens, .most_prefix_spans = survey.prefix_spans}, found);
    const SpanTree& tree = found.trees[0];
    CHECK(tree.tokens == expected.trees[0].tokens);
    CHECK(tree.offsets == expected.trees[0].offsets);
    for (size_t own = tree.prefixes; own < tree.microbatches(); ++own) {
      largest = std::max(largest, tree.view(own).tokens());
    }
  }
  CHECK(largest == survey.tokens);
  CHECK(!survey_trees(data, roomy, {true, 7, 50, 50, SIZE_MAX}).complete);
}

}  // namespace
}  // namespace stagecoach::test
