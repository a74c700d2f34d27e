#include "data/sampler.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "base/error.h"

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
  if (batch_size == 0 || microbatch_size == 0) {
    throw Error("cannot fill a batch of {} sequences in microbatches of {}.", batch_size, microbatch_size);
  }
  const DataSummary& summary = dataset_->summary();
  const size_t count = std::min(batch_size, summary.samples - position % summary.samples);
  if (summary.examples) {
    read_in_order(position, count, unbalanced_);
    balance(microbatch_size, batch);
    return;
  }
  read_in_order(position, count, batch);
  for (size_t start = 0; start < count; start += microbatch_size) {
    batch.microbatch_starts.push_back(std::min(start + microbatch_size, count));
  }
}

void Sampler::read_in_order(size_t position, size_t count, Batch& batch) {
  const DataSummary& summary = dataset_->summary();
  const RandomKey epoch_key = key_.with(position / summary.samples);
  const size_t first = position % summary.samples;
  reset(batch, count, summary.longest_sample);
  rejected_from_.clear();
  for (size_t index = first; index < first + count; ++index) {
    const size_t taken = shuffle_ ? epoch_key.permute(index, summary.samples) : index;
    dataset_->read(taken, sample_);
    add_sequence(batch, sample_.tokens, sample_.labels);
    batch.sample_indices.push_back(taken);
    if (summary.preferences) rejected_from_.push_back(sample_.rejected_from);
  }
}

// Longest first, each to the lightest microbatch that has room.
void Sampler::balance(size_t microbatch_size, Batch& batch) {
  const size_t count = unbalanced_.sequences();
  const auto length = [&](size_t s) { return unbalanced_.offsets[s + 1] - unbalanced_.offsets[s]; };
  order_.resize(count);
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::sort(order_, [&](size_t a, size_t b) { return std::pair(length(b), a) < std::pair(length(a), b); });

  loads_.reserve(count);
  loads_.assign(ceil_div(count, microbatch_size), {});
  microbatch_of_.resize(count);
  for (const size_t s : order_) {
    const auto lightest = std::ranges::min_element(
        loads_, {}, [&](const Load& load) { return std::pair(load.sequences == microbatch_size, load.tokens); });
    lightest->tokens += length(s);
    ++lightest->sequences;
    microbatch_of_[s] = static_cast<size_t>(lightest - loads_.begin());
  }

  std::ranges::sort(order_, {}, [&](size_t s) { return std::pair(microbatch_of_[s], s); });
  reset(batch, count, dataset_->summary().longest_sample);
  for (const size_t s : order_) {
    const auto add = [&](size_t from, size_t to) {
      add_sequence(batch, std::span(unbalanced_.tokens).subspan(unbalanced_.offsets[s] + from, to - from),
                   std::span(unbalanced_.labels).subspan(unbalanced_.offsets[s] + from, to - from));
    };
    const size_t cut = rejected_from_.empty() ? 0 : rejected_from_[s];
    batch.sample_indices.push_back(unbalanced_.sample_indices[s]);
    if (cut > 0) add(0, cut);
    add(cut, length(s));
  }
  batch.sequences_per_sample = rejected_from_.empty() ? 1 : 2;
  for (const Load& load : loads_) {
    batch.microbatch_starts.push_back(batch.microbatch_starts.back() + batch.sequences_per_sample * load.sequences);
  }
}

}  // namespace stagecoach
