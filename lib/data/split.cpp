#include "data/split.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

#include "base/error.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/units.h"

namespace stagecoach {
namespace {

/// Some samples of a dataset, in its order.
class Subset final : public Dataset {
 public:
  /// `listed` is in ascending order. It names the samples that are in, or with `all_but` those that are out.
  Subset(std::shared_ptr<const Dataset> whole, std::vector<size_t> listed, bool all_but)
      : whole_(std::move(whole)), listed_(std::move(listed)), all_but_(all_but), summary_(whole_->summary()) {
    choice_ = fmt::format("{} {}", hash_bytes(std::as_bytes(std::span(listed_))), all_but);
    const size_t all = summary_.samples;
    summary_.samples = all_but ? all - listed_.size() : listed_.size();
    const auto in_before = [&](size_t index) {
      const auto count = static_cast<size_t>(std::ranges::lower_bound(listed_, index) - listed_.begin());
      return all_but ? index - count : count;
    };
    for (SourceSamples& source : summary_.sources) {
      source.samples = {in_before(source.samples.begin), in_before(source.samples.end)};
    }
    // Each then counts the samples that are in before it.
    for (size_t place = 0; all_but && place < listed_.size(); ++place) listed_[place] -= place;
    if (!all_but) {
      summary_.cut_examples = summary_.long_examples = summary_.examples_without_target = 0;
      summary_.warnings.clear();
      summary_.score_sources();
      for (const SourceSamples& source : summary_.sources) {
        if (source.samples.size() > 0 || !summary_.scores_sources) continue;
        summary_.warnings.push_back(fmt::format(
            "--val-split holds out nothing of {}, which so has no validation loss of its own.", source.name));
      }
    }
    if (summary_.examples) {
      count_tokens();
    } else {
      summary_.tokens = summary_.targets = summary_.tokens / all * summary_.samples;
    }
  }

  const DataSummary& summary() const override { return summary_; }
  void read(size_t index, Sample& sample) const override { whole_->read(index_in_whole(index), sample); }
  PromptKey prompt_key(size_t index) const override { return whole_->prompt_key(index_in_whole(index)); }
  std::vector<size_t> labels_at(size_t index) const override { return whole_->labels_at(index_in_whole(index)); }
  std::uint64_t fingerprint() const override { return with_choice(whole_->fingerprint()); }
  std::uint64_t partial_fingerprint(IdChoice choice) const override {
    return with_choice(whole_->partial_fingerprint(choice));
  }

 private:
  std::uint64_t with_choice(std::uint64_t hash) const { return hash_text(fmt::format("{} {}", hash, choice_)); }

  size_t index_in_whole(size_t index) const {
    if (!all_but_) return listed_.at(index);
    return index + static_cast<size_t>(std::ranges::upper_bound(listed_, index) - listed_.begin());
  }

  void count_tokens() {
    summary_.tokens = summary_.targets = summary_.longest_sample = 0;
    Sample sample;
    for (size_t index = 0; index < summary_.samples; ++index) {
      whole_->read(index_in_whole(index), sample);
      summary_.tokens += sample.tokens.size();
      summary_.targets += sample.targets();
      summary_.longest_sample = std::max(summary_.longest_sample, sample.tokens.size());
    }
  }

  std::shared_ptr<const Dataset> whole_;
  std::vector<size_t> listed_;
  bool all_but_;
  DataSummary summary_;
  /// Describes which samples it has.
  std::string choice_;
};

/// A random number for each sample. Windows of text go by their places, since there may be too many to read.
std::vector<std::uint64_t> draw_lots(const Dataset& data, std::uint64_t seed) {
  const RandomKey key = RandomKey(seed).with("validation");
  std::vector<std::uint64_t> lots(data.summary().samples);
  for (size_t index = 0; index < lots.size(); ++index) {
    if (!data.summary().examples) {
      lots[index] = key.bits(index);
      continue;
    }
    const auto [first, second] = data.prompt_key(index);
    lots[index] = key.with(first).bits(second);
  }
  return lots;
}

/// How many examples each label has left to train on.
class LabelStock {
 public:
  LabelStock(const Dataset& data, const std::vector<std::uint64_t>& lots) {
    for (size_t index = 0; index < lots.size(); ++index) {
      for (const size_t label : data.labels_at(index)) {
        by_lot_.emplace_back(lots[index], label);
        ++counts_[label];
      }
    }
    std::ranges::sort(by_lot_);
  }

  /// The rarest label of the samples with this lot, or SIZE_MAX if they have none.
  size_t stratum(std::uint64_t lot) const {
    const auto labels = labels_of(lot);
    const auto rarest = std::ranges::min_element(labels, {}, [&](const Entry& one) { return counts_.at(one.second); });
    return labels.empty() ? SIZE_MAX : rarest->second;
  }

  /// Takes the samples with this lot, unless they include a label's last example.
  bool take(std::uint64_t lot) {
    bool spare = true;
    for (const Entry& one : labels_of(lot)) spare = --counts_[one.second] > 0 && spare;
    for (const Entry& one : labels_of(lot)) counts_[one.second] += spare ? 0 : 1;
    return spare;
  }

 private:
  using Entry = std::pair<std::uint64_t, size_t>;

  std::span<const Entry> labels_of(std::uint64_t lot) const {
    return {std::ranges::lower_bound(by_lot_, lot, {}, &Entry::first),
            std::ranges::upper_bound(by_lot_, lot, {}, &Entry::first)};
  }

  std::vector<Entry> by_lot_;
  std::map<size_t, size_t> counts_;
};

/// The lots of `count` samples: the least of each stratum, which gives its share of them.
std::set<std::uint64_t> choose_lots(const Dataset& data, const std::vector<std::uint64_t>& lots, size_t count) {
  LabelStock stock(data, lots);
  std::map<size_t, std::vector<std::uint64_t>> strata;
  for (const std::uint64_t lot : lots) strata[stock.stratum(lot)].push_back(lot);
  std::vector<std::pair<double, std::uint64_t>> turns;
  for (auto& [stratum, own] : strata) {
    std::ranges::sort(own);
    const size_t most = stratum == SIZE_MAX ? std::min(count, own.size()) : own.size();
    for (size_t place = 0; place < most; ++place) turns.emplace_back(ratio(2 * place + 1, own.size()), own[place]);
  }
  std::ranges::sort(turns);
  std::set<std::uint64_t> chosen;
  size_t taken = 0;
  for (const auto& [turn, lot] : turns) {
    if (taken == count || (!chosen.contains(lot) && !stock.take(lot))) continue;
    chosen.insert(lot);
    ++taken;
  }
  return chosen;
}

}  // namespace

DataSplit split_dataset(std::unique_ptr<Dataset> whole, double size, std::uint64_t seed) {
  const size_t samples = whole->summary().samples;
  const auto all = static_cast<double>(samples);
  const auto count = static_cast<size_t>(std::clamp(std::round(size < 1 ? size * all : size), 1.0, all));
  const std::vector<std::uint64_t> lots = draw_lots(*whole, seed);
  const std::set<std::uint64_t> chosen = choose_lots(*whole, lots, count);
  if (chosen.empty()) throw InputError("--val-split finds no label with an example to spare. Give --val-data.");
  std::vector<size_t> held;
  for (size_t index = 0; index < samples; ++index) {
    if (chosen.contains(lots[index])) held.push_back(index);
  }
  if (held.size() == samples) {
    throw InputError("--val-split {} leaves none of the {} to train on{}. Hold out fewer, or give --val-data.", size,
                     plural(samples, sample_kind(whole->summary())),
                     count < samples ? ", since examples with the same prompt are held out together" : "");
  }
  const std::shared_ptr<const Dataset> shared = std::move(whole);
  return {std::make_unique<Subset>(shared, held, true), std::make_unique<Subset>(shared, held, false)};
}

size_t count_shared_prompts(const Dataset& held_out, const Dataset& training) {
  if (!held_out.summary().examples || !training.summary().examples) return 0;
  std::map<PromptKey, size_t> unseen;
  for (size_t index = 0; index < held_out.summary().samples; ++index) ++unseen[held_out.prompt_key(index)];
  size_t shared = 0;
  for (size_t index = 0; index < training.summary().samples; ++index) {
    if (const auto found = unseen.extract(training.prompt_key(index))) shared += found.mapped();
  }
  return shared;
}

bool is_enough_to_choose_by(const DataSummary& held_out) {
  return held_out.samples >= kLeastSamplesToChooseBy ||
         (held_out.use == ModelUse::kGenerate && held_out.targets >= kLeastTargetsToChooseBy);
}

}  // namespace stagecoach
