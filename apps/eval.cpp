#include <nlohmann/json.hpp>

#include <cmath>

#include "base/json.h"
#include "cli/command.h"
#include "cli/job_options.h"
#include "cli/output.h"
#include "infer/bulk_job.h"
#include "infer/exact_match.h"
#include "report/table.h"
#include "train/evaluation.h"

namespace stagecoach {
namespace {

struct EvalOptions {
  Settings settings;
  bool json = false;
  bool generate = false;
  std::optional<size_t> max_tokens;
};

using OrderedJson = nlohmann::ordered_json;

void add_scores(const AnswerScores& scores, OrderedJson& json) {
  json["exact_match"] = ratio(scores.right, scores.records);
  json["examples"] = scores.records;
  json["unexpected"] = scores.unexpected;
  json["confusions"] = OrderedJson::array();
  for (const auto& [expected, output, count] : scores.confusions) {
    json["confusions"].push_back({{"expected", expected}, {"output", output}, {"count", count}});
  }
  if (!scores.labels.empty()) {
    json["accuracy"] = ratio(scores.right, scores.records);
    json["macro_f1"] = scores.macro_f1();
  }
  for (const auto& [name, label] : scores.labels) {
    json["labels"][name] = {
        {"precision", label.precision()}, {"recall", label.recall()}, {"f1", label.f1()}, {"support", label.expected}};
  }
  for (const auto& [name, count] : scores.unseen) json["unseen_labels"][name] = count;
  if (scores.json_records == 0) return;
  json["json"] = {{"examples", scores.json_records},
                  {"parsed", ratio(scores.parsed, scores.json_records)},
                  {"same_value", ratio(scores.same_json, scores.json_records)},
                  {"fields", OrderedJson::object()}};
  for (const auto& [name, field] : scores.fields) json["json"]["fields"][name] = ratio(field.right, field.expected);
}

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string quoted_text(const std::string& text) { return printable(dump_json(text)); }

std::string label_table(const AnswerScores& scores) {
  if (scores.labels.empty()) return "";
  Table table({"precision", "recall", "F1", "examples", "label"});
  for (const auto& [name, label] : scores.labels) {
    table.add({percent(label.precision()), percent(label.recall()), percent(label.f1()), format_count(label.expected),
               quoted_text(name)});
  }
  return fmt::format("macro F1 {}, over {}\n{}", percent(scores.macro_f1()), plural(scores.labels.size(), "label"),
                     table.text());
}

std::string field_table(const AnswerScores& scores) {
  if (scores.json_records == 0) return "";
  Table table({"right", "examples", "field"});
  for (const auto& [name, field] : scores.fields) {
    table.add({percent(ratio(field.right, field.expected)), format_count(field.expected), quoted_text(name)});
  }
  return fmt::format("of {} in JSON, {} parse and {} have the expected value\n{}",
                     plural(scores.json_records, "answer"), percent(ratio(scores.parsed, scores.json_records)),
                     percent(ratio(scores.same_json, scores.json_records)), scores.fields.empty() ? "" : table.text());
}

std::string confusion_table(const AnswerScores& scores) {
  if (scores.confusions.empty()) return "";
  Table table({"times", "expected", "answered"});
  for (const auto& [expected, output, count] : scores.confusions) {
    table.add({format_count(count), quoted_text(expected), quoted_text(output)});
  }
  return "The commonest confusions\n" + table.text();
}

std::string share_right(const AnswerScores& scores) {
  return fmt::format("{}: {} of {}", percent(ratio(scores.right, scores.records)), format_count(scores.right),
                     format_count(scores.records));
}

std::string scores_text(const AnswerScores& scores) {
  return fmt::format("exact match {}\n{}{}{}{}", share_right(scores), label_table(scores), field_table(scores),
                     scores.confusions.empty() ? "" : plural(scores.unexpected, "answer") + " that no record expects\n",
                     confusion_table(scores));
}

/// Of a classifier or an embedding model.
void print_whole_texts(const Evaluation& result, bool as_json) {
  const std::optional<AnswerScores>& scores = result.answers;
  if (!as_json) {
    return print(fmt::format(
        "loss {:.4f}, over {}\n{}", result.loss, plural(result.terms, "example"),
        scores ? fmt::format("accuracy {}\n{}{}", share_right(*scores), label_table(*scores), confusion_table(*scores))
               : describe_metrics(result.metrics) + "\n"));
  }
  OrderedJson json{{"loss", result.loss}, {"examples", result.terms}};
  for (const Metric& metric : result.metrics) json[metric.name] = metric.value;
  if (scores) add_scores(*scores, json);
  print(json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace) + "\n");
}

void run(EvalOptions& options, const Invocation& invocation) {
  invocation.join_ranks(options.settings.hosts);
  options.settings.given = invocation.given;
  options.settings.choices.checkpointing = Checkpointing::kOff;
  for (const char* name : {"max-tokens", "labels"}) {
    if (invocation.given.contains(name) && !options.generate) throw InputError("--{} needs --generate.", name);
  }
  if (const std::optional<size_t> budget = options.settings.hosts.memory_budget; budget && options.generate) {
    limit_records(options.settings.data.reading, *budget);
  }
  const Evaluation result = evaluate_model(invocation.world, options.settings);
  const auto& [loss, targets, metrics, answers, use] = result;
  if (!std::isfinite(loss) && invocation.world.is_root()) {
    throw Error("the loss of {} is NaN: its weights are damaged.", options.settings.model.name);
  }
  if (use != ModelUse::kGenerate) {
    if (invocation.given.contains("labels")) throw InputError("eval takes --labels only for a model that writes text.");
    if (invocation.world.is_root()) print_whole_texts(result, options.json);
    return;
  }
  const auto scores =
      options.generate
          ? std::optional(score_answers(invocation.world, options.settings.inference(), options.max_tokens))
          : std::nullopt;
  if (!invocation.world.is_root()) return;

  const double perplexity = std::min(std::exp(loss), std::numeric_limits<double>::max());
  if (!options.json) {
    return print(fmt::format("loss {:.4f}, perplexity {:.2f}, over {}\n{}{}", loss, perplexity,
                             plural(targets, "target token"), metrics.empty() ? "" : describe_metrics(metrics) + "\n",
                             scores ? scores_text(*scores) : ""));
  }
  OrderedJson json{{"loss", loss}, {"perplexity", perplexity}, {"tokens", targets}};
  for (const Metric& metric : metrics) json[metric.name] = metric.value;
  if (scores) add_scores(*scores, json);
  print(json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace) + "\n");
}

}  // namespace

Command eval_command() {
  const auto options = std::make_shared<EvalOptions>();
  OptionGroup group = pick_options("Options", options->settings,
                                   {"model", "from-scratch", "ignore", "precision", "base-bits", "data", "batch-size",
                                    "microbatch-size", "share-prefixes", "piece-tokens", "head-slices", "seq-len",
                                    "partition", "replicas", "threads", "timeout", "memory-budget"});
  group.options.push_back({"generate", "",
                           "Also answer each record greedily, and give the exact match, the commonest confusions, and "
                           "the scores of each label or JSON field.",
                           [options](Arg) { options->generate = true; }});
  group.options.push_back({"max-tokens", "N",
                           "The most tokens of such an answer. Default: a few more than the longest expected one, and "
                           "1024 more for reasoning.",
                           [options](Arg a) { options->max_tokens = a.count(); }});
  group.options.push_back(labels_option(options->settings));
  group.options.push_back({"json", "",
                           "Print JSON: loss, perplexity and tokens; with --generate, exact_match too, and for labels "
                           "accuracy and macro_f1. An embedding model has recall_at_1, recall_at_10 and mrr.",
                           [options](Arg) { options->json = true; }});
  return {.name = "eval",
          .summary = "Measure a model's loss on some data, and how often it answers exactly right.",
          .examples = {"stagecoach eval --model run/model --data held-out.txt",
                       "stagecoach eval --model run/model --data test.csv --generate"},
          .groups = {group, reading_options(options->settings)},
          .run = [options](const Invocation& invocation) { run(*options, invocation); },
          .on_every_rank = true,
          .share_training =
              [](GivenOptions& options) {
                take_trained_model(options);
                // Scoring the training data would flatter the model.
                options.erase("data");
                if (auto held_out = options.extract("val-data")) options["data"] = held_out.mapped();
                if (auto sheet = options.extract("val-sheet")) options["sheet"] = sheet.mapped();
              }};
}

}  // namespace stagecoach
