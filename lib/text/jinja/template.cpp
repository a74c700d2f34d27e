#include "text/jinja/template.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/units.h"
#include "text/jinja/lexer.h"
#include "text/jinja/operations.h"

namespace stagecoach::jinja {
namespace {

constexpr std::array<std::string_view, 5> kFunctions{"range", "dict", "namespace", "raise_exception", "strftime_now"};

Value range_of(const Arguments& arguments, Budget& budget) {
  constexpr size_t kMostItems = 100'000;
  arguments.allow(3);
  const bool from_zero = arguments.positional.size() < 2;
  const std::int64_t end = arguments.get(from_zero ? 0 : 1, "").integer();
  const std::int64_t step = arguments.get(2, "", size_t{1}).integer();
  List numbers;
  for (std::int64_t next = from_zero ? 0 : arguments.get(0, "").integer(); step >= 0 ? next < end : next > end;) {
    if (numbers.size() == kMostItems) throw InputError("a range has more than the limit of {} items.", kMostItems);
    numbers.emplace_back(next);
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  budget.spend(2 * numbers.size());
  return Value(std::move(numbers));
}

Dict members_of(const Arguments& arguments, Budget& budget) {
  Dict members;
  const Value given = arguments.get(0, "", Value(List()));
  const List pairs = given.is_dict() ? pairs_of(given) : given.list();
  budget.spend((1 + pairs.size() + arguments.named.size()) * (8 + std::min(pairs.size(), kMostDictKeys)));
  for (const Value& pair : pairs) {
    set_member(members, item_of(pair, size_t{0}, budget), item_of(pair, size_t{1}, budget));
  }
  for (const auto& [name, member] : arguments.named) set_member(members, name, member);
  return members;
}

std::string format_time(std::time_t clock, const std::string& format) {
  std::tm parts{};
  std::array<char, 256> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format.c_str(), gmtime_r(&clock, &parts))};
}

/// One rendering.
class Interpreter {
 public:
  Interpreter(const Dict& variables, size_t bytes, std::time_t clock)
      : budget_(kBaseSteps + kStepsPerByte * bytes),
        most_output_(kBaseOutputBytes + kOutputPerByte * bytes),
        clock_(clock) {
    Frame& globals = frames_.emplace_back();
    for (size_t index = 0; index < kFunctions.size(); ++index) {
      globals.variables[kFunctions[index]] = Handle{Handle::Kind::kFunction, index};
    }
    for (const auto& [name, value] : variables) globals.variables[name.string()] = value;
  }

  Rendering render(const Node& root) && {
    try {
      run_outside_loops(root);
    } catch (const InputError& error) {
      throw LineError(line_, error.what());
    }
    return std::move(result_);
  }

 private:
  using Kind = Node::Kind;
  enum class Flow { kOn, kBreak, kContinue };

  struct Frame {
    std::map<std::string_view, Value> variables{};
    /// Where a name that it lacks is looked for.
    size_t outer = 0;
    /// Tells it from earlier frames at its place in the stack.
    size_t serial = 0;
  };
  struct Macro {
    const Node* node;
    size_t frame;
    size_t serial;
  };
  struct Loop {
    Value items;
    size_t index = 0;
  };

  // An exception ends the rendering, so none of these need undo anything.
  template <typename Work>
  auto nested(const Node& node, const Work& work) {
    line_ = node.line;
    budget_.spend(1);
    if (++depth_ > 2 * kMostNesting) throw InputError("its macros call each other deeper than the limit.");
    auto result = work();
    --depth_;
    return result;
  }

  template <typename Work>
  auto in_frame(size_t outer, const Work& work) {
    frames_.push_back({{}, outer, ++serials_});
    auto result = work();
    frames_.pop_back();
    return result;
  }
  size_t top() const { return frames_.size() - 1; }

  Value look_up(std::string_view name) {
    for (size_t frame = top();; frame = frames_[frame].outer) {
      budget_.spend(1 + name.size() / 16);
      const auto found = frames_[frame].variables.find(name);
      if (found != frames_[frame].variables.end()) return found->second;
      if (frame == 0) return {};
    }
  }

  void assign(const Node& target, const Value& value) {
    budget_.spend(1 + target.name.size() / 16);
    if (target.kind == Kind::kName) {
      frames_.back().variables[target.name] = value;
    } else if (target.kind == Kind::kAttribute) {
      const Value object = evaluate(target.parts[0]);
      if (!is(object, Handle::Kind::kNamespace)) throw InputError("only a namespace's attributes can be set.");
      Dict& members = namespaces_[object.handle()->index];
      budget_.spend(members.size() / 4);
      set_member(members, target.name, value);
    } else {
      const Value items = items_of(value, budget_);
      if (items.list().size() != target.parts.size()) {
        throw InputError("{} cannot be unpacked into {}.", plural(items.list().size(), "item"),
                         plural(target.parts.size(), "name"));
      }
      for (size_t index = 0; index < target.parts.size(); ++index) assign(target.parts[index], items.list()[index]);
    }
  }

  static bool is(const Value& value, Handle::Kind kind) { return value.handle() && value.handle()->kind == kind; }

  void print(const Value& value) {
    budget_.spend(value.is_string() ? value.bytes() / 16 : value.bytes());
    *output_ += value.is_string() ? value.string() : to_text(value);
    if (output_->size() > most_output_) {
      throw InputError("it writes more than the limit of {}.", format_bytes(most_output_));
    }
  }

  bool run_outside_loops(const Node& body) {
    if (run(body) != Flow::kOn) throw InputError("break and continue belong in a loop.");
    return true;
  }

  Value capture(const Node& body) {
    std::string text;
    std::string* const outer = std::exchange(output_, &text);
    run_outside_loops(body);
    output_ = outer;
    return text;
  }

  Flow run(const Node& node) {
    return nested(node, [&] { return run_statement(node); });
  }

  Flow run_statement(const Node& node) {
    const std::vector<Node>& parts = node.parts;
    switch (node.kind) {
      case Kind::kBody:
        for (const Node& statement : parts) {
          if (const Flow flow = run(statement); flow != Flow::kOn) return flow;
        }
        break;
      case Kind::kPrint:
        print(evaluate(parts[0]));
        break;
      case Kind::kIf:
        for (size_t index = 0; index < parts.size(); index += 2) {
          if (evaluate(parts[index]).truthy()) return run(parts[index + 1]);
        }
        break;
      case Kind::kFor:
        return run_loop(node);
      case Kind::kSet:
        assign(parts[0], evaluate(parts[1]));
        break;
      case Kind::kMacro:
        budget_.spend(2 + node.name.size() / 16);
        frames_.back().variables[node.name] = Handle{Handle::Kind::kMacro, macros_.size()};
        macros_.push_back({&node, top(), frames_.back().serial});
        break;
      case Kind::kScope:
        return in_frame(top(), [&] { return run(parts[0]); });
      case Kind::kGeneration: {
        const size_t begin = output_->size();
        in_frame(top(), [&] { return run_outside_loops(parts[0]); });
        if (output_ == &result_.text) result_.generated.push_back({begin, output_->size()});
        break;
      }
      default:
        return node.kind == Kind::kBreak ? Flow::kBreak : Flow::kContinue;
    }
    return Flow::kOn;
  }

  Flow run_loop(const Node& node) {
    const Node& target = node.parts[0];
    const Node& condition = node.parts[2];
    Value items = items_of(evaluate(node.parts[1]), budget_);
    if (condition.kind != Kind::kConstant || !condition.constant.truthy()) {
      List kept;
      std::ranges::copy_if(items.list(), std::back_inserter(kept), [&](const Value& item) {
        return in_frame(top(), [&] { return assign(target, item), evaluate(condition).truthy(); });
      });
      items = Value(std::move(kept));
    }
    if (items.list().empty()) return in_frame(top(), [&] { return run(node.parts[4]); });

    budget_.spend(4);
    const size_t loop = loops_.size();
    loops_.push_back({items});
    for (size_t index = 0; index < items.list().size(); ++index) {
      loops_[loop].index = index;
      const Flow flow = in_frame(top(), [&] {
        frames_.back().variables["loop"] = Handle{Handle::Kind::kLoop, loop};
        assign(target, items.list()[index]);
        return run(node.parts[3]);
      });
      if (flow == Flow::kBreak) break;
    }
    return Flow::kOn;
  }

  static Value loop_attribute(const Loop& loop, std::string_view name) {
    const List& items = loop.items.list();
    const size_t left = items.size() - loop.index - 1;
    if (name == "index0" || name == "index") return loop.index + (name == "index" ? 1 : 0);
    if (name == "revindex0" || name == "revindex") return left + (name == "revindex" ? 1 : 0);
    if (name == "first" || name == "last") return (name == "first" ? loop.index : left) == 0;
    if (name == "length") return items.size();
    if (name == "previtem") return loop.index > 0 ? items[loop.index - 1] : Value();
    if (name == "nextitem") return left > 0 ? items[loop.index + 1] : Value();
    throw InputError("loop.{:.40} is not implemented.", name);
  }

  Value attribute(const Value& object, std::string_view name) {
    if (is(object, Handle::Kind::kLoop)) return loop_attribute(loops_[object.handle()->index], name);
    if (!is(object, Handle::Kind::kNamespace)) return attribute_of(object, name, budget_);
    const Dict& members = namespaces_[object.handle()->index];
    budget_.spend(members.size() / 4);
    const auto found = std::ranges::find(members, Value(name), &Dict::value_type::first);
    return found == members.end() ? Value() : found->second;
  }

  List evaluate_all(std::span<const Node> nodes) {
    List values;
    for (const Node& node : nodes) {
      if (node.kind != Kind::kSpread) {
        values.push_back(evaluate(node));
        continue;
      }
      const Value items = items_of(evaluate(node.parts[0]), budget_);
      budget_.spend(items.list().size());
      values.insert(values.end(), items.list().begin(), items.list().end());
    }
    budget_.spend(2 * values.size());
    return values;
  }

  Arguments arguments_of(const Node& node) {
    Arguments arguments{evaluate_all(std::span(node.parts).subspan(1))};
    const size_t unnamed = arguments.positional.size() - node.keywords.size();
    for (size_t index = 0; index < node.keywords.size(); ++index) {
      const Value& value = arguments.positional[unnamed + index];
      if (!node.keywords[index].empty()) {
        arguments.named.emplace_back(node.keywords[index], value);
        continue;
      }
      budget_.spend(value.bytes() / 16);
      for (const auto& [key, member] : value.dict()) arguments.named.emplace_back(key.string(), member);
    }
    arguments.positional.resize(unnamed);
    budget_.spend(arguments.named.size() * arguments.named.size());
    line_ = node.line;
    return arguments;
  }

  Value call_macro(Macro macro, const Arguments& arguments) {
    const std::vector<std::string>& parameters = macro.node->keywords;
    if (macro.frame > top() || frames_[macro.frame].serial != macro.serial) {
      throw InputError("calling a macro after the end of the block that made it is not implemented.");
    }
    budget_.spend(parameters.size() * (1 + arguments.named.size()));
    const auto is_parameter = [&](const auto& named) { return std::ranges::count(parameters, named.first) > 0; };
    if (arguments.positional.size() > parameters.size() || !std::ranges::all_of(arguments.named, is_parameter)) {
      throw InputError("the macro {:.40} is given an argument that it does not take.", macro.node->name);
    }
    return in_frame(macro.frame, [&] {
      const Value unset = Handle{Handle::Kind::kMethod, 1};
      for (size_t index = 0; index < parameters.size(); ++index) {
        const Value given = arguments.get(index, parameters[index], unset);
        const Value value = given == unset ? evaluate(macro.node->parts[index]) : given;
        frames_.back().variables[parameters[index]] = value;
      }
      return capture(macro.node->parts.back());
    });
  }

  Value call_function(std::string_view name, const Arguments& arguments) {
    if (name == "range") return range_of(arguments, budget_);
    if (name == "dict") return Value(members_of(arguments, budget_));
    if (name == "strftime_now") {
      budget_.spend(64 + arguments.get(0, "format").bytes());
      return format_time(clock_, arguments.get(0, "format").string());
    }
    if (name == "raise_exception") throw InputError("it objects: {:.300}", to_repr(arguments.get(0, "message")));
    namespaces_.push_back(members_of(arguments, budget_));
    return Handle{Handle::Kind::kNamespace, namespaces_.size() - 1};
  }

  Value call(const Node& node) {
    const Node& callee = node.parts[0];
    const bool of_object = callee.kind == Kind::kAttribute;
    const Value value = evaluate(of_object ? callee.parts[0] : callee);
    const Arguments arguments = arguments_of(node);
    if (of_object && is(value, Handle::Kind::kLoop) && callee.name == "cycle" && !arguments.positional.empty()) {
      return arguments.positional[loops_[value.handle()->index].index % arguments.positional.size()];
    }
    if (of_object) return call_method(value, callee.name, arguments, budget_);
    if (is(value, Handle::Kind::kMacro)) return call_macro(macros_[value.handle()->index], arguments);
    if (is(value, Handle::Kind::kFunction)) return call_function(kFunctions[value.handle()->index], arguments);
    throw InputError("there is no function or macro {:.40}.", callee.name);
  }

  Value evaluate(const Node& node) {
    return nested(node, [&] { return evaluate_expression(node); });
  }

  Value evaluate_expression(const Node& node) {
    const std::vector<Node>& parts = node.parts;
    switch (node.kind) {
      case Kind::kConstant:
        return node.constant;
      case Kind::kName:
        return look_up(node.name);
      case Kind::kList:
      case Kind::kTuple:
        return Value(evaluate_all(parts), node.kind == Kind::kList ? Value::Flavour::kPlain : Value::Flavour::kTuple);
      case Kind::kDict: {
        const List values = evaluate_all(parts);
        Dict members;
        for (size_t index = 0; index < values.size(); index += 2) {
          budget_.spend(members.size() * (1 + values[index].bytes() / 64) / 4);
          set_member(members, values[index], values[index + 1]);
        }
        return Value(std::move(members));
      }
      case Kind::kCall:
        return call(node);
      case Kind::kCapture:
        return in_frame(top(), [&] { return capture(parts[0]); });
      default:
        return operate(node, evaluate(parts[0]));
    }
  }

  /// The rest of an expression whose first part is `first`.
  Value operate(const Node& node, const Value& first) {
    const std::vector<Node>& parts = node.parts;
    switch (node.kind) {
      case Kind::kAttribute:
        return attribute(first, node.name);
      case Kind::kItem: {
        const Value key = evaluate(parts[1]);
        return first.handle() && key.is_string() ? attribute(first, key.string()) : item_of(first, key, budget_);
      }
      case Kind::kSlice: {
        const List bounds = evaluate_all(std::span(parts).subspan(1));
        return slice_of(first, bounds[0], bounds[1], bounds[2], budget_);
      }
      case Kind::kFilter:
        return apply_filter(node.name, first, arguments_of(node), budget_);
      case Kind::kTest:
        return apply_test(node.name, first, arguments_of(node).positional, budget_);
      case Kind::kNot:
        return !first.truthy();
      case Kind::kAnd:
      case Kind::kOr:
        return first.truthy() == (node.kind == Kind::kAnd) ? evaluate(parts[1]) : first;
      case Kind::kChoice:
        return evaluate(parts[first.truthy() ? 1 : 2]);
      default:
        return apply_operator(node.name, first, evaluate(parts[1]), budget_);
    }
  }

  Budget budget_;
  size_t most_output_;
  std::time_t clock_;
  Rendering result_;
  std::string* output_ = &result_.text;
  size_t line_ = 1;
  size_t depth_ = 0;
  size_t serials_ = 0;
  std::vector<Frame> frames_;
  // What handles stand for.
  std::vector<Macro> macros_;
  std::vector<Dict> namespaces_;
  std::vector<Loop> loops_;
};

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kMostSourceBytes) {
    throw InputError("it is larger than the limit of {}.", format_bytes(kMostSourceBytes));
  }
  root_ = parse(source);
}

Rendering Template::render(const Dict& variables, std::time_t clock) const {
  size_t bytes = 0;
  for (const auto& [name, value] : variables) bytes += value.bytes();
  return Interpreter(variables, bytes, clock).render(root_);
}

}  // namespace stagecoach::jinja
