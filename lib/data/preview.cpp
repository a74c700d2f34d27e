#include "data/preview.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "base/units.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

constexpr std::string_view kIndent = "  ";

/// Escapes whatever would not show, or would act on a terminal.
std::string visible(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const Character character = first_character(text);
    if (!character.valid()) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else if (const size_t at = std::string_view("\n\r\t\\").find(text[0]); at != std::string_view::npos) {
      shown += {'\\', "nrt\\"[at]};
    } else if (is_invisible(character)) {
      shown += fmt::format("\\u{{{:x}}}", character.code);
    } else {
      shown += text.substr(0, character.bytes);
    }
    const bool breaks_line = text[0] == '\n' && text.size() > 1;
    if (breaks_line) shown += fmt::format("\n{}", kIndent);
    text.remove_prefix(character.bytes);
  }
  return shown;
}

std::string marked_text(const Sample& sample, const Tokenizer& tokenizer) {
  std::string shown(kIndent);
  std::string run = tokenizer.decode(sample.tokens[0]);
  bool in_target = false;
  const auto end_run = [&] {
    if (run.empty()) return;
    shown += in_target ? fmt::format("[[{}]]", visible(run)) : visible(run);
    if (run.ends_with('\n')) shown += fmt::format("\n{}", kIndent);
    run.clear();
  };
  for (size_t i = 0; i < sample.labels.size(); ++i) {
    const bool target = sample.labels[i] != kNoTarget;
    if (target != in_target) end_run();
    in_target = target;
    if (target || i + 1 < sample.tokens.size()) {
      run += tokenizer.decode(target ? sample.labels[i] : sample.tokens[i + 1]);
    }
  }
  end_run();
  if (shown.ends_with(fmt::format("\n{}", kIndent))) shown.resize(shown.size() - kIndent.size() - 1);
  return shown;
}

std::string label_of(const DataSummary& summary, const Sample& sample) {
  if (summary.framing.label_kind == LabelKind::kNumber) return fmt::format("{:g}", sample.answer.front());
  return visible(join(label_names(summary, {sample.answer.begin(), sample.answer.end()}), ", "));
}

std::string whole_texts(const DataSummary& summary, const Sample& sample, size_t index, const Tokenizer& tokenizer) {
  std::string shown;
  for (size_t sequence = 0; sequence <= sample.cuts.size(); ++sequence) {
    const Range ids = sample.sequence(sequence);
    if (ids.size() == 0) continue;
    std::string text;
    for (size_t at = ids.begin; at < ids.end; ++at) text += tokenizer.decode(sample.tokens[at] & ~kSecondType);
    const bool labelled = summary.use == ModelUse::kClassify;
    shown += fmt::format("{} {}: {}{}\n{}{}\n",
                         labelled        ? "Example"
                         : sequence == 0 ? "Query"
                         : sequence == 1 ? "Positive"
                                         : "Negative",
                         index + 1, plural(ids.size(), "token"),
                         labelled && !summary.unlabelled ? ", labelled [[" + label_of(summary, sample) + "]]" : "",
                         kIndent, visible(text));
  }
  return shown;
}

std::string describe_answers(const DataSummary& summary) {
  const Framing& model = summary.framing;
  if (summary.use == ModelUse::kEmbed) {
    return summary.sequences_per_sample > 2
               ? "; each has up to " + plural(summary.sequences_per_sample - 2, "hard negative")
               : "";
  }
  if (model.label_kind == LabelKind::kNumber) return "; each has a number";
  if (model.labels.size() == 1) return "; each is a yes or a no";
  return fmt::format("; each has {} of {}", model.label_kind == LabelKind::kOne ? "one" : "any",
                     plural(model.labels.size(), "label"));
}

}  // namespace

std::string preview(const Dataset& dataset, const Tokenizer& tokenizer, size_t count) {
  const DataSummary& summary = dataset.summary();
  std::string text;
  Sample sample;
  for (size_t index = 0; index < std::min(count, summary.samples); ++index) {
    dataset.read(index, sample);
    if (summary.use != ModelUse::kGenerate) {
      text += whole_texts(summary, sample, index, tokenizer);
      continue;
    }
    if (summary.drawn.count > 0) {
      std::ranges::fill(sample.labels, kNoTarget);
      text += fmt::format("Prompt {}: {}\n{}\n", index + 1, plural(sample.tokens.size(), "token"),
                          marked_text(sample, tokenizer));
      continue;
    }
    const auto show = [&](std::string_view title, size_t from, size_t to) {
      const auto part = [&](const std::vector<Token>& ids) {
        return std::vector(ids.begin() + static_cast<std::ptrdiff_t>(from),
                           ids.begin() + static_cast<std::ptrdiff_t>(to));
      };
      const Sample one{part(sample.tokens), part(sample.labels)};
      const size_t targets = one.targets();
      text += fmt::format("{} {}: {}, {} in [[ ]]\n{}\n", title, index + 1, plural(one.tokens.size(), "token"),
                          plural(targets, "target"), marked_text(one, tokenizer));
    };
    if (summary.preferences) show("Chosen", 0, sample.cuts.front());
    show(summary.preferences ? "Rejected"
         : summary.examples  ? "Example"
                             : "Sample",
         summary.preferences ? sample.cuts.front() : 0, sample.tokens.size());
  }
  return text;
}

std::string describe_mixture(const DataSummary& summary) {
  std::vector<std::string> parts;
  for (const SourceSamples& source : summary.sources) {
    if (source.drawn == 0) continue;
    const double rounds = ratio(source.drawn, source.samples.size());
    parts.push_back(fmt::format("{:.3g}% from {} ({})", 100 * ratio(source.drawn, summary.samples),
                                visible(source.name), rounds == 1 ? "once" : fmt::format("{:.2f} times", rounds)));
  }
  return parts.empty() ? "" : "each epoch takes " + join(parts, ", ");
}

std::string describe_data(const DataSummary& summary, size_t seq_len) {
  if (!summary.examples) {
    return fmt::format("{} tokens in {}", format_count(summary.tokens), plural(summary.samples, "sequence"));
  }
  if (summary.use != ModelUse::kGenerate) {
    return fmt::format("{}, {} tokens{}{}", plural(summary.samples, sample_kind(summary)), format_count(summary.tokens),
                       describe_answers(summary),
                       summary.cut_examples > 0
                           ? fmt::format("; {} cut to {} tokens", plural(summary.cut_examples, "text"), seq_len)
                           : "");
  }
  std::string text =
      fmt::format("{}{}, {} tokens{}", plural(summary.samples, sample_kind(summary)),
                  summary.chat_template.empty() ? "" : " in the " + summary.chat_template + " chat template",
                  format_count(summary.tokens),
                  summary.drawn.count > 0 ? "" : fmt::format(", {} targets", format_count(summary.targets)));
  const auto count = [&](size_t examples, const std::string& fate) {
    if (examples > 0) text += fmt::format("; {} {}", format_count(examples), fate);
  };
  if (summary.answers != AnswerKind::kFreeText) {
    text += "; the answers are " +
            (summary.answers == AnswerKind::kJson ? "JSON" : plural(summary.framing.labels.size(), "label"));
  }
  count(summary.cut_examples, fmt::format("cut to --seq-len {}", seq_len));
  count(summary.long_examples, fmt::format("left out for being over {} tokens", seq_len));
  count(summary.examples_without_target,
        summary.preferences ? "left out with no target, or with equal answers" : "left out with no target");
  return text;
}

}  // namespace stagecoach
