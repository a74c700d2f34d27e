#include "data/whole/labels.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "data/records/cell_value.h"
#include "text/unicode.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

constexpr size_t kLongestLabel = 1000;
/// More whole numbers than this may be a quantity, and no classes.
constexpr size_t kFewClasses = 20;

std::optional<double> finite_number(std::string_view text) {
  const std::optional<double> number = parse_number(text);
  return number && std::isfinite(static_cast<float>(*number)) ? number : std::nullopt;
}

/// A table with one empty cell has its whole numbers saved as "1.0".
std::string spelt_label(const Value& value) {
  if (value.is_list() || value.is_dict()) {
    throw InputError("a label must be text or a number, not {}.", value.type_name());
  }
  const std::string whole = value.is_string() ? value.string() : to_json(value);
  std::string_view text = strip_spaces(whole);
  if (text.size() > kLongestLabel) throw InputError("its label is over the limit of {} bytes.", kLongestLabel);
  if (text.ends_with(".0") && finite_number(text)) text.remove_suffix(2);
  return to_nfc(text);
}

std::vector<std::string> pieces_of(const std::string& label) {
  const std::string text = replace_all(replace_all(label, ";", ","), "|", ",");
  std::vector<std::string> pieces;
  for (const std::string_view piece : split(text, ',')) pieces.emplace_back(strip_spaces(piece));
  return pieces;
}

/// "2,5" as "2.5". Before three digits a comma may also divide thousands, and so stays.
std::string with_decimal_point(const std::string& label) {
  const std::string number = replace_all(label, ",", ".");
  const bool thousands = label.rfind(',') + 4 == label.size() && !label.starts_with("0,") && !label.starts_with("-0,");
  return !thousands && finite_number(number) ? number : label;
}

std::optional<bool> truth_of(const std::string& label) {
  const std::string word = lower_case(label);
  return word == "1" || word == "true"    ? std::optional(true)
         : word == "0" || word == "false" ? std::optional(false)
                                          : std::nullopt;
}

}  // namespace

std::vector<double> LabelCoder::encode(const std::vector<std::string>& written) const {
  if (scheme_.kind == LabelKind::kNumber) return {finite_number(written.front()).value_or(0)};
  std::set<size_t> indices;
  for (size_t place = 0; place < written.size(); ++place) {
    if (!flags_ || truth_of(written[place]) == true) indices.insert(flags_ ? place : indices_.at(written[place]));
  }
  return {indices.begin(), indices.end()};
}

std::vector<std::string> LabelSurvey::items_of(const Value& label) {
  const LabelScheme& known = rules_.known;
  // The model's own kind is only a hint, while the data may replace it.
  const auto wants = [&](LabelKind kind) { return (rules_.kind ? rules_.kind : known.kind) == kind; };
  std::optional<List> list = label.is_list() ? std::optional(label.list()) : std::nullopt;
  if (label.is_string() && rules_.kind != LabelKind::kOne) {
    list = list_in_cell(label.string());
    if (!list && wants(LabelKind::kSeveral) && (rules_.kind || !known.is_score())) {
      const std::vector<std::string> pieces = pieces_of(label.string());
      list.emplace(pieces.begin(), pieces.end());
    }
    if (list && std::ranges::count(known.names, label.string()) > 0) list.reset();
  }
  has_lists_ = has_lists_ || list;
  std::vector<std::string> items;
  for (const Value& item : list.value_or(List{label})) {
    const std::string text = item.is_absent() ? "" : spelt_label(item);
    if (!text.empty()) items.push_back(wants(LabelKind::kNumber) ? with_decimal_point(text) : text);
  }
  return items;
}

std::vector<std::string> LabelSurvey::add(const Value& label, const std::string& place) {
  std::vector<std::string> items = at_place(place, [&] { return items_of(label); });
  const auto note = [&](bool holds, std::string& first) {
    if (holds && first.empty()) first = place;
  };
  note(items.empty(), empty_place_);
  note(items.size() > 1, list_place_);
  common_length_ = records_++ == 0 || common_length_ == items.size() ? items.size() : 0;
  for (const std::string& item : items) {
    const std::optional<double> number = finite_number(item);
    if (!number && word_place_.empty()) first_word_ = item;
    note(!number, word_place_);
    if (number) {
      constexpr size_t kLeastSummed = 3;
      const bool is_total = records_ > kLeastSummed && *number > largest_ && std::abs(*number - sum_) < 1e-6 * sum_;
      total_place_ = is_total ? place : "";
      sum_ += *number;
      largest_ = std::max(largest_, *number);
    }
    has_fractions_ = has_fractions_ || (number && *number != std::floor(*number));
    if (counts_.size() <= kMostClassifierLabels || counts_.contains(item)) ++counts_[item];
  }
  return items;
}

bool LabelSurvey::are_flags() const {
  return common_length_ > 0 &&
         std::ranges::all_of(counts_, [](const auto& label) { return truth_of(label.first).has_value(); });
}

void LabelSurvey::refuse_spoilt_numbers(bool scattered) const {
  size_t numerals = 0;
  bool fractions = false;
  for (const auto& [label, count] : counts_) {
    if (label.find_first_not_of("+-0123456789.,% $\u20ac\u00a3") != std::string::npos ||
        label.find_first_of("0123456789") == std::string::npos) {
      continue;
    }
    ++numerals;
    fractions = fractions || label.find_first_of(".,") != std::string::npos;
  }
  const bool units = numerals > kFewClasses && first_word_.find_first_of("%$\u20ac\u00a3") != std::string::npos;
  if (2 * numerals <= counts_.size() || (!fractions && !scattered && !units)) return;
  throw InputError(
      "{}: the label {:.100} is not a plain number such as -1200.5, but the column seems to hold numbers. {}",
      word_place_, to_json(first_word_),
      with_decimal_point(first_word_) != first_word_
          ? "Give --label-kind number if that is a decimal comma, or --label-kind several if it lists labels."
          : "Correct it, or give --label-kind one.");
}

void LabelSurvey::refuse_joined_labels() const {
  for (const auto& [label, count] : counts_) {
    const std::vector<std::string> pieces = pieces_of(label);
    const auto known = std::ranges::count_if(pieces, [&](const std::string& one) { return counts_.contains(one); });
    // A comma is also usual within one label, as in "Yes, partly".
    if (pieces.size() > 1 && known >= (label.find_first_of(";|") == std::string::npos ? std::ssize(pieces) : 1)) {
      throw InputError("the label {:.100} seems to be several. Give --label-kind several, or one to keep it whole.",
                       to_json(label));
    }
  }
}

void LabelSurvey::require_one_spelling() const {
  std::map<std::string, std::string> spellings;
  for (const auto& [label, count] : counts_) {
    const auto [first, added] =
        spellings.emplace(to_lower(to_nfkc(label.substr(0, label.find_last_not_of('.') + 1))), label);
    if (added) continue;
    throw InputError(
        "the labels {:.100} and {:.100} seem to be one. Spell it one way, or give --label-kind to keep both.",
        to_json(first->second), to_json(label));
  }
}

LabelKind LabelSurvey::kind_of_data() const {
  const LabelScheme& known = rules_.known;
  if (!rules_.may_replace && known.kind) return *known.kind;
  if (rules_.kind) return *rules_.kind;
  const bool numbers = word_place_.empty() && list_place_.empty();
  if (known.is_score() && are_flags() && common_length_ == 1 && known.kind != LabelKind::kNumber) {
    return LabelKind::kSeveral;
  }
  if (known.is_score() && (numbers || !rules_.may_replace)) return LabelKind::kNumber;
  if (!list_place_.empty() || (has_lists_ && (!empty_place_.empty() || known.kind == LabelKind::kSeveral))) {
    return LabelKind::kSeveral;
  }
  const bool scattered = counts_.size() > kFewClasses && (2 * counts_.size() > records_ || scores_);
  if (!numbers) refuse_spoilt_numbers(scattered);
  return numbers && (has_fractions_ || scattered) ? LabelKind::kNumber : LabelKind::kOne;
}

void LabelSurvey::require_kind(LabelKind kind) const {
  if (kind != LabelKind::kSeveral && !empty_place_.empty()) {
    throw InputError("{}: the label is missing or empty. Fill it, or remove the record.", empty_place_);
  }
  if (kind != LabelKind::kSeveral && !list_place_.empty()) {
    throw InputError("{}: the record has several labels, but the model is to give one.", list_place_);
  }
  if (kind == LabelKind::kNumber && !word_place_.empty()) {
    throw InputError("{}: the label {:.100} is not a plain number such as -1200.5, but the model is to give one.",
                     word_place_, to_json(first_word_));
  }
  if (kind == LabelKind::kNumber && !total_place_.empty()) {
    throw InputError("{}: the label is the sum of all before it. Remove that row if it is a total, or else move it up.",
                     total_place_);
  }
  if (kind != LabelKind::kNumber && counts_.size() > kMostClassifierLabels) {
    throw InputError("the data has over {} different labels. Is that the right column?",
                     format_count(kMostClassifierLabels));
  }
}

std::map<std::string, size_t> LabelSurvey::known_indices() const {
  const std::vector<std::string>& names = rules_.known.names;
  std::map<std::string, size_t> exact;
  std::map<std::string, size_t> folded;
  for (size_t index = 0; index < names.size(); ++index) {
    exact.emplace(names[index], index);
    folded.emplace(to_lower(names[index]), index);
  }
  std::map<std::string, size_t> by_name;
  std::map<std::string, size_t> by_number;
  for (const auto& [label, count] : counts_) {
    if (exact.contains(label)) by_name[label] = exact[label];
    if (folded.size() == names.size() && folded.contains(to_lower(label))) by_name[label] = folded[to_lower(label)];
    if (const size_t number = parse_count(label).value_or(SIZE_MAX); number < names.size()) by_number[label] = number;
  }
  // Published data often gives a label by its index. Only a whole set of them is a sign of the model's own labels.
  return by_name.empty() && (!rules_.may_replace || by_number.size() == names.size()) ? by_number : by_name;
}

std::vector<std::string> LabelSurvey::new_names() const {
  constexpr size_t kFewLabels = 100;
  std::vector<std::string> names;
  for (const auto& [label, count] : counts_) names.push_back(label);
  if (word_place_.empty()) std::ranges::stable_sort(names, {}, finite_number);
  if (names.size() < 2) throw InputError("a classifier needs two or more labels, but the data has {}.", names.size());
  if (!rules_.kind) require_one_spelling();
  if (!rules_.kind && !has_lists_) refuse_joined_labels();
  const auto lone = std::ranges::count_if(counts_, [](const auto& label) { return label.second == 1; });
  if (!rules_.kind && names.size() > kFewLabels && 2 * static_cast<size_t>(lone) > records_) {
    throw InputError(
        "{} of the {} have a label that no other has, so that column looks like free text. Name another, or give "
        "--label-kind one.",
        format_count(static_cast<size_t>(lone)), plural(records_, "record"));
  }
  return names;
}

std::optional<std::string> LabelSurvey::doubt_about(const LabelCoder& coder) const {
  constexpr size_t kMostShown = 5;
  const std::vector<std::string>& names = coder.scheme().names;
  std::vector<std::string> taken;
  for (const auto& [label, index] : coder.indices_) {
    if (index >= names.size() || !parse_count(label) || names[index] == label || names[index] == "LABEL_" + label) {
      continue;
    }
    if (taken.size() < kMostShown) taken.push_back(fmt::format("{} is {:.60}", label, to_json(names[index])));
  }
  if (!taken.empty()) {
    return fmt::format(
        "the labels are taken as the numbers of the model's outputs: {}{}. If they mean something else, write them as "
        "words.",
        join(taken, ", "), coder.indices_.size() > taken.size() ? " and so on" : "");
  }
  if (coder.scheme().kind != LabelKind::kOne || !word_place_.empty() || rules_.kind || names == rules_.known.names ||
      names.size() <= kFewClasses) {
    return std::nullopt;
  }
  return fmt::format(
      "the labels are {} different whole numbers, and each is taken as a class. If they are a quantity, give "
      "--label-kind number.",
      names.size());
}

LabelCoder LabelSurvey::settle() const {
  const LabelScheme& known = rules_.known;
  const LabelKind kind = kind_of_data();
  require_kind(kind);
  LabelCoder coder;
  coder.scheme_ = {kind, known.names};
  coder.flags_ = kind == LabelKind::kSeveral && are_flags() && (common_length_ > 1 || known.is_score());
  if (kind == LabelKind::kNumber || coder.flags_) {
    const size_t outputs = coder.flags_ ? common_length_ : 1;
    if (known.names.size() == outputs) return coder;
    if (!rules_.may_replace) {
      throw InputError("each record has {}, but the model has {}.", plural(outputs, "flag"),
                       plural(known.names.size(), "label"));
    }
    coder.scheme_.names.clear();
    for (size_t index = 0; index < outputs; ++index) {
      coder.scheme_.names.push_back(outputs == 1 ? "score" : std::to_string(index));
    }
    return coder;
  }
  if (known.is_score() && !rules_.may_replace) {
    throw InputError("the model says yes or no, so each label must be 1 or 0.");
  }

  coder.indices_ = known_indices();
  if (rules_.may_replace && (coder.indices_.size() < counts_.size() || known.names.size() < 2)) {
    coder.scheme_.names = new_names();
    for (size_t index = 0; index < coder.scheme_.names.size(); ++index) {
      coder.indices_[coder.scheme_.names[index]] = index;
    }
  }
  for (const auto& [label, count] : counts_) {
    if (coder.indices_.emplace(label, known.names.size() + coder.unseen_.size()).second) {
      coder.unseen_.emplace_back(label, count);
    }
  }
  return coder;
}

}  // namespace stagecoach
