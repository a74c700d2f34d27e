#include "data/sampler.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "base/error.h"
#include "data/prefix_tree.h"

namespace stagecoach {
namespace {

/// Empties `batch`, with room for the most that `sequences` samples can need.
void reset(Batch& batch, size_t sequences, size_t longest_sample) {
  for (std::vector<Token>* ids : {&batch.tokens, &batch.labels}) {
    ids->clear();
    ids->reserve(sequences * longest_sample);
  }
  for (std::vector<size_t>* starts : {&batch.offsets, &batch.microbatch_starts}) {
    starts->reserve(sequences + 1);
    starts->assign(1, 0);
  }
  batch.sample_indices.clear();
  batch.sample_indices.reserve(sequences);
  batch.sequences_per_sample = 1;
  batch.trees.clear();
}

void add_sequence(Batch& batch, std::span<const Token> tokens, std::span<const Token> labels) {
  batch.tokens.insert(batch.tokens.end(), tokens.begin(), tokens.end());
  batch.labels.insert(batch.labels.end(), labels.begin(), labels.end());
  batch.offsets.push_back(batch.tokens.size());
}

}  // namespace

Sampler::Sampler(const Dataset& dataset, bool shuffle, std::uint64_t seed)
    : dataset_(&dataset), shuffle_(shuffle), key_(RandomKey(seed).with("shuffle")) {
  // A dataset reads a sample's ids, one more than its positions, in place.
  sample_.tokens.reserve(dataset.summary().longest_sample + 1);
  sample_.labels.reserve(dataset.summary().longest_sample + 1);
}

void Sampler::fill(size_t position, size_t batch_size, size_t microbatch_size, Batch& batch) {
  if (dataset_->summary().examples) {
    read_in_order(position, batch_size, microbatch_size, unbalanced_);
    balance(microbatch_size, [&](size_t s) { return tokens_of(s).size(); });
    deal(batch);
    return;
  }
  const size_t count = read_in_order(position, batch_size, microbatch_size, batch);
  for (size_t start = 0; start < count; start += microbatch_size) {
    batch.microbatch_starts.push_back(std::min(start + microbatch_size, count));
  }
}

void Sampler::fill(size_t position, size_t batch_size, size_t microbatch_size, const Sharing& sharing, Batch& batch) {
  const size_t count = read_in_order(position, batch_size, microbatch_size, unbalanced_);
  std::vector<size_t> sorted(count);
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::stable_sort(
      sorted, [&](size_t a, size_t b) { return std::ranges::lexicographical_compare(tokens_of(a), tokens_of(b)); });
  std::vector<size_t> shared(count);
  for (size_t place = 1; place < count && !sharing.keeps_microbatches; ++place) {
    const size_t length = common_length(tokens_of(sorted[place - 1]), tokens_of(sorted[place]));
    for (const size_t s : {sorted[place - 1], sorted[place]}) shared[s] = std::max(shared[s], length);
  }
  for (size_t cut = 0; cut < cuts_.size() && !sharing.keeps_microbatches; ++cut) {
    const size_t each = cuts_.size() / count;
    const std::span<const Token> tokens = tokens_of(cut / each);
    shared[cut / each] += common_length(tokens.first(cuts_[cut - cut % each]), tokens.subspan(cuts_[cut]));
  }
  balance(microbatch_size, [&](size_t s) { return tokens_of(s).size() - std::min(shared[s], tokens_of(s).size()); });
  deal(batch);

  const size_t certain = sharing.certain_prefix(batch_size, microbatch_size);
  if (grow_trees(batch, sharing, certain) || sharing.keeps_microbatches) return;
  // Too much is shared among microbatches, so more of it must lie within them.
  keep_neighbours(sorted, microbatch_size);
  deal(batch);
  grow_trees(batch, sharing, certain);
}

size_t Sampler::sample_at(size_t position) const {
  const size_t samples = dataset_->summary().samples;
  return shuffle_ ? key_.with(position / samples).permute(position % samples, samples) : position % samples;
}

size_t Sampler::read_in_order(size_t position, size_t batch_size, size_t microbatch_size, Batch& batch) {
  if (batch_size == 0 || microbatch_size == 0) {
    throw Error("cannot fill a batch of {} sequences in microbatches of {}.", batch_size, microbatch_size);
  }
  const DataSummary& summary = dataset_->summary();
  const size_t first = position % summary.samples;
  const size_t end = summary.scores_sources && !shuffle_ ? summary.source_of(first).samples.end : summary.samples;
  const size_t count = std::min(batch_size, end - first);
  reset(batch, count, summary.longest_sample);
  cuts_.clear();
  for (size_t index = first; index < first + count; ++index) {
    const size_t taken = sample_at(position - first + index);
    dataset_->read(taken, sample_);
    add_sequence(batch, sample_.tokens, sample_.labels);
    batch.sample_indices.push_back(taken);
    cuts_.insert(cuts_.end(), sample_.cuts.begin(), sample_.cuts.end());
  }
  return count;
}

std::span<const Token> Sampler::tokens_of(size_t sample) const {
  return std::span(unbalanced_.tokens).first(unbalanced_.offsets[sample + 1]).subspan(unbalanced_.offsets[sample]);
}

// Heaviest first, each to the lightest microbatch that has room.
void Sampler::balance(size_t microbatch_size, FunctionRef<size_t(size_t)> weight) {
  const size_t count = unbalanced_.sequences();
  order_.resize(count);
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::sort(order_, [&](size_t a, size_t b) { return std::pair(weight(b), a) < std::pair(weight(a), b); });

  loads_.reserve(count);
  loads_.assign(ceil_div(count, microbatch_size), {});
  microbatch_of_.resize(count);
  for (const size_t s : order_) {
    const auto lightest = std::ranges::min_element(
        loads_, {}, [&](const Load& load) { return std::pair(load.sequences == microbatch_size, load.tokens); });
    lightest->tokens += std::max<size_t>(weight(s), 1);
    ++lightest->sequences;
    microbatch_of_[s] = static_cast<size_t>(lightest - loads_.begin());
  }
}

void Sampler::keep_neighbours(std::span<const size_t> sorted, size_t microbatch_size) {
  loads_.assign(loads_.size(), {});
  for (size_t place = 0; place < sorted.size(); ++place) {
    microbatch_of_[sorted[place]] = place / microbatch_size;
    ++loads_[place / microbatch_size].sequences;
  }
}

void Sampler::deal(Batch& batch) {
  std::ranges::sort(order_, {}, [&](size_t s) { return std::pair(microbatch_of_[s], s); });
  reset(batch, order_.size(), dataset_->summary().longest_sample);
  const size_t cuts = cuts_.size() / order_.size();
  for (const size_t s : order_) {
    const auto add = [&](size_t from, size_t to) {
      add_sequence(batch, std::span(unbalanced_.tokens).subspan(unbalanced_.offsets[s] + from, to - from),
                   std::span(unbalanced_.labels).subspan(unbalanced_.offsets[s] + from, to - from));
    };

    batch.sample_indices.push_back(unbalanced_.sample_indices[s]);
    size_t start = 0;
    for (const size_t cut : std::span(cuts_).subspan(s * cuts, cuts)) add(std::exchange(start, cut), cut);
    add(start, tokens_of(s).size());
  }
  batch.sequences_per_sample = cuts + 1;
  for (const Load& load : loads_) {
    batch.microbatch_starts.push_back(batch.microbatch_starts.back() + batch.sequences_per_sample * load.sequences);
  }
}

}  // namespace stagecoach
