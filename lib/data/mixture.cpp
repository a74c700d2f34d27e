#include "data/mixture.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "base/units.h"

namespace stagecoach {
namespace {

/// The product of two such counts fits 64 bits.
constexpr size_t kMostMixedSamples = 4'000'000'000;

class MixedDataset final : public Dataset {
 public:
  MixedDataset(std::unique_ptr<Dataset> whole, std::span<const double> weights)
      : whole_(std::move(whole)), summary_(whole_->summary()) {
    double samples_per_weight = 0;
    for (size_t index = 0; index < weights.size(); ++index) {
      const SourceSamples& source = summary_.sources.at(index);
      if (source.samples.size() == 0) {
        throw InputError("--data-weights: {} gives no {} to train on.", source.name, sample_kind(summary_));
      }
      samples_per_weight = std::max(samples_per_weight, static_cast<double>(source.samples.size()) / weights[index]);
    }
    summary_.samples = 0;
    for (size_t index = 0; index < weights.size(); ++index) {
      const double drawn = std::round(samples_per_weight * weights[index]);
      if (drawn + static_cast<double>(summary_.samples) > kMostMixedSamples) {
        throw InputError(
            "--data-weights makes an epoch of more than the limit of {} samples. Give weights that differ less.",
            format_count(kMostMixedSamples));
      }
      summary_.samples += summary_.sources[index].drawn = static_cast<size_t>(drawn);
    }
    count_tokens();
    warn_of_repeats();
  }

  const DataSummary& summary() const override { return summary_; }
  void read(size_t index, Sample& sample) const override { whole_->read(index_in_whole(index), sample); }
  PromptKey prompt_key(size_t index) const override { return whole_->prompt_key(index_in_whole(index)); }
  std::vector<size_t> labels_at(size_t index) const override { return whole_->labels_at(index_in_whole(index)); }
  std::uint64_t fingerprint() const override {
    std::string parts = std::to_string(whole_->fingerprint());
    for (const SourceSamples& source : summary_.sources) {
      parts += fmt::format(" {} {}", source.samples.end, source.drawn);
    }
    return hash_text(parts);
  }

 private:
  /// The last round through a source takes only some of its samples, from all over it.
  static size_t sample_for(const SourceSamples& source, size_t draw) {
    const size_t count = source.samples.size();
    const size_t in_last_round = source.drawn % count;
    return source.samples.begin +
           (draw < source.drawn - in_last_round ? draw % count : draw % count * count / in_last_round);
  }

  /// Each source takes evenly spread places among those that the ones before it have left.
  size_t index_in_whole(size_t index) const {
    size_t places = summary_.samples;
    for (const SourceSamples& source : summary_.sources) {
      const size_t before = ceil_div(index * source.drawn, places);
      if (ceil_div((index + 1) * source.drawn, places) > before) return sample_for(source, before);
      index -= before;
      places -= source.drawn;
    }
    throw Error("there is no such sample among {}.", summary_.samples);
  }

  void count_tokens() {
    const DataSummary& all = whole_->summary();
    if (!all.examples) {
      summary_.tokens = summary_.targets = all.tokens / all.samples * summary_.samples;
      return;
    }
    summary_.tokens = summary_.targets = 0;
    Sample sample;
    const auto add = [&](size_t index, size_t times) {
      whole_->read(index, sample);
      summary_.tokens += times * sample.tokens.size();
      summary_.targets += times * sample.targets();
    };
    for (const SourceSamples& source : summary_.sources) {
      const size_t rounds = source.drawn / source.samples.size();
      for (size_t index = source.samples.begin; index < source.samples.end; ++index) add(index, rounds);
      for (size_t draw = rounds * source.samples.size(); draw < source.drawn; ++draw) add(sample_for(source, draw), 1);
    }
  }

  void warn_of_repeats() {
    constexpr size_t kManyRounds = 10;
    for (const SourceSamples& source : summary_.sources) {
      if (source.drawn <= kManyRounds * source.samples.size()) continue;
      summary_.warnings.push_back(fmt::format(
          "--data-weights takes {} {} times in each epoch, so it may be learnt by heart. Lower its weight, or "
          "end the run sooner with --steps.",
          source.name, format_count(source.drawn / source.samples.size())));
    }
  }

  std::unique_ptr<Dataset> whole_;
  DataSummary summary_;
};

}  // namespace

std::unique_ptr<Dataset> mix_sources(std::unique_ptr<Dataset> data, std::span<const double> weights) {
  return weights.empty() ? std::move(data) : std::make_unique<MixedDataset>(std::move(data), weights);
}

}  // namespace stagecoach
