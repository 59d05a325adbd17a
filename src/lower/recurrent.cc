// Recurrent layers, unrolled: over more than one step, HTP's own Lstm crashes and its Gru is wrong.
#include <algorithm>
#include <cmath>

#include "lower/attention.h"
#include "lower/matrix.h"
#include "lower/named_activation.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// The time to compile grows faster than the number of steps.
constexpr int64_t kMostSteps = 256;
constexpr const char* kStepLimit = "Unrolled; at most 256 steps.";

void check_steps(int64_t steps) {
  require(steps > 0 && steps <= kMostSteps, "it has {} steps, and Hexglass unrolls 1 to {}", steps, kMostSteps);
}

// The `index`th of `count` equal parts along the first axis. Constants stay constant, as weights must.
Value equal_part(Value x, int64_t index, int64_t count) {
  require(x.rank() > 0 && x.dim(0) % count == 0, "its input {} does not divide into {} parts", x.shape(), count);
  if (count == 1) return x;
  Shape shape = x.shape();
  shape[0] /= count;
  const std::optional<Constant>& constant = x.constant();
  if (!constant) return slice(x, 0, index * shape[0], (index + 1) * shape[0]);
  return x.builder().constant(constant->part(index * element_count(shape), element_count(shape)).reshaped(shape));
}

// One direction of a layer.
struct RecurrentCell {
  // [gates * hidden, hidden] and [gates * hidden]
  Value recurrence;
  std::optional<Value> recurrence_bias, peepholes;
  std::vector<NamedActivation> activations;
  double bound;

  Value activated(size_t which, Value x) const {
    return activations.at(which)(bound < kLargestHalf ? clip(x, -bound, bound) : x);
  }
  // What the hidden state adds to one gate of `count`; by default to all.
  Value fed_back(Value hidden, int64_t gate = 0, int64_t count = 1) const {
    return matmul(hidden, transpose(equal_part(recurrence, gate, count), {1, 0}),
                  recurrence_bias ? std::optional(equal_part(*recurrence_bias, gate, count)) : std::nullopt);
  }
};

// The hidden state, then for an LSTM the cell's; each is [batch, hidden].
using RecurrentState = std::vector<Value>;

struct RecurrentKind {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  // `input` is what this step's input adds to the gates.
  std::function<RecurrentState(const RecurrentCell& cell, Value input, const RecurrentState& state)> step;
};

// For all directions. Each function takes from the lists of alphas and betas only if it has that parameter.
std::vector<NamedActivation> read_activations(Lowering& op, const RecurrentKind& kind, int64_t directions) {
  std::vector<std::string> names = op.texts("activations");
  for (int64_t direction = names.empty() ? 0 : directions; direction < directions; ++direction)
    names.insert(names.end(), kind.activations.begin(), kind.activations.end());
  const std::vector<double> alphas = op.reals("activation_alpha"), betas = op.reals("activation_beta");
  std::vector<NamedActivation> activations;
  size_t next_alpha = 0, next_beta = 0;
  for (const std::string& name : names) {
    // ONNX Runtime's RNN wants one of each for every direction.
    if (kind.gates == 1 && alphas.size() == names.size()) next_alpha = activations.size();
    if (kind.gates == 1 && betas.size() == names.size()) next_beta = activations.size();
    NamedActivation& activation = activations.emplace_back(NamedActivation::called(name));
    if (activation.alpha && next_alpha < alphas.size()) activation.alpha = alphas[next_alpha++];
    if (activation.beta && next_beta < betas.size()) activation.beta = betas[next_beta++];
  }
  return activations;
}

class Unroller {
 public:
  Unroller(Lowering& op, RecurrentKind kind)
      : op_(op),
        kind_(std::move(kind)),
        direction_(op.text("direction", "forward")),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        is_batch_first_(op.flag("layout")),
        x_(swapped_if_batch_first(op.input(0))),
        activations_(read_activations(op, kind_, directions_)) {
    require(directions_ == 2 || direction_ == "forward" || direction_ == "reverse", "its direction is '{}'",
            direction_);
    require(op.integer("hidden_size", hidden()) == hidden(), "its hidden_size does not match its weights");
    require(activations_.size() >= directions_ * kind_.activations.size(), "it names {} activations, and needs {}",
            activations_.size(), directions_ * kind_.activations.size());
    check_steps(steps());
  }

  void run() {
    std::vector<Value> sequences;
    std::vector<std::vector<Value>> finals(kind_.states);
    for (int64_t direction = 0; direction < directions_; ++direction) {
      RecurrentState state = initial_state(direction);
      sequences.push_back(reshape(unroll(direction, state), {steps(), 1, batch(), hidden()}));
      for (size_t i = 0; i < state.size(); ++i)
        finals[i].push_back(reshape(if_running(0, state[i], scalar(x_, 0)), {1, batch(), hidden()}));
    }
    const Value y = concat(sequences, 1);
    op_.output(0, is_batch_first_ ? transpose(y, {2, 0, 1, 3}) : y);
    for (size_t i = 0; i < finals.size(); ++i) op_.output(1 + i, swapped_if_batch_first(concat(finals[i], 0)));
  }

 private:
  int64_t steps() const { return x_.dim(0); }
  int64_t batch() const { return x_.dim(1); }
  int64_t hidden() const { return op_.input(2).dim(2); }
  Value swapped_if_batch_first(Value x) const { return is_batch_first_ ? transpose(x, {1, 0, 2}) : x; }

  Value of_direction(Value x, int64_t direction) const {
    return reshape(equal_part(x, direction, directions_), {x.shape().begin() + 1, x.shape().end()});
  }
  std::optional<Value> bias(int64_t direction, int64_t half) const {
    return op_.has_input(3) ? std::optional(equal_part(of_direction(op_.input(3), direction), half, 2)) : std::nullopt;
  }

  RecurrentState initial_state(int64_t direction) const {
    RecurrentState state;
    for (size_t index = 5; index < 5 + kind_.states; ++index) {
      state.push_back(op_.has_input(index) ? of_direction(swapped_if_batch_first(op_.input(index)), direction)
                                           : op_.constant(Constant::filled({x_.type(), {batch(), hidden()}}, 0)));
    }
    return state;
  }

  // Chooses for each batch entry by whether its sequence is longer than `step`.
  Value if_running(int64_t step, Value running, Value ended) const {
    if (!op_.has_input(4)) return running;
    const Value lengths = reshape(op_.input(4), {batch(), 1});
    const std::optional<Constant>& known = lengths.constant();
    if (known && std::ranges::min(known->integers()) > step) return running;
    return select(lengths > static_cast<double>(step), running, ended);
  }

  // The hidden states of all steps, one below the other.
  Value unroll(int64_t direction, RecurrentState& state) const {
    RecurrentCell cell{
        of_direction(op_.input(2), direction), bias(direction, 1), std::nullopt, {}, op_.real("clip", kLargestHalf)};
    if (op_.has_input(7)) cell.peepholes = of_direction(op_.input(7), direction);
    for (size_t i = 0; i < kind_.activations.size(); ++i)
      cell.activations.push_back(activations_.at(direction * kind_.activations.size() + i));
    const Value weights = transpose(of_direction(op_.input(1), direction), {1, 0});
    const Value inputs = matmul(reshape(x_, {steps() * batch(), x_.dim(2)}), weights, bias(direction, 0));

    std::vector<Value> outputs(steps(), x_);
    for (int64_t done = 0; done < steps(); ++done) {
      const int64_t step = direction == 1 || direction_ == "reverse" ? steps() - 1 - done : done;
      const RecurrentState next = kind_.step(cell, equal_part(inputs, step, steps()), state);
      outputs[step] = if_running(step, next[0], scalar(x_, 0));
      for (size_t i = 0; i < state.size(); ++i) state[i] = if_running(step, next[i], state[i]);
    }
    return concat(outputs, 0);
  }

  Lowering& op_;
  RecurrentKind kind_;
  std::string direction_;
  int64_t directions_;
  bool is_batch_first_;
  Value x_;
  std::vector<NamedActivation> activations_;
};

Value gate_of(Value gates, int64_t index, int64_t count) {
  const int64_t width = gates.dim(1) / count;
  return slice(gates, 1, index * width, (index + 1) * width);
}

void lower_rnn(Lowering& op) {
  const auto step = [](const RecurrentCell& cell, Value input, const RecurrentState& state) -> RecurrentState {
    return {cell.activated(0, input + cell.fed_back(state[0]))};
  };
  Unroller(op, {1, 1, {"Tanh"}, step}).run();
}

void lower_gru(Lowering& op) {
  const bool resets_last = op.flag("linear_before_reset");
  const auto step = [=](const RecurrentCell& cell, Value input, const RecurrentState& state) -> RecurrentState {
    const Value hidden = state[0];
    const Value update = cell.activated(0, gate_of(input, 0, 3) + cell.fed_back(hidden, 0, 3));
    const Value reset = cell.activated(0, gate_of(input, 1, 3) + cell.fed_back(hidden, 1, 3));
    const Value recalled = resets_last ? reset * cell.fed_back(hidden, 2, 3) : cell.fed_back(reset * hidden, 2, 3);
    const Value candidate = cell.activated(1, gate_of(input, 2, 3) + recalled);
    return {candidate + update * (hidden - candidate)};
  };
  Unroller(op, {3, 1, {"Sigmoid", "Tanh"}, step}).run();
}

void lower_lstm(Lowering& op) {
  const bool couples_gates = op.flag("input_forget");
  const auto step = [=](const RecurrentCell& cell, Value input, const RecurrentState& state) -> RecurrentState {
    const Value gates = input + cell.fed_back(state[0]);
    // In ONNX's order: input, output, forget.
    const auto gate = [&](int64_t index, Value memory) {
      const Value sum = gate_of(gates, index, 4);
      return cell.activated(0, cell.peepholes ? sum + memory * equal_part(*cell.peepholes, index, 3) : sum);
    };
    const Value admitted = gate(0, state[1]), kept = couples_gates ? 1 - admitted : gate(2, state[1]);
    const Value memory = kept * state[1] + admitted * cell.activated(1, gate_of(gates, 3, 4));
    return {gate(1, memory) * cell.activations.at(2)(memory), memory};
  };
  Unroller(op, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, step}).run();
}

// For each token, with a state [batch, heads, key size, value size]: decay it, write key x value, and read the query.
void lower_linear_attention(Lowering& op) {
  op.ignore({"chunk_size"});
  require(op.integer("state_window", 0) == 0, "it keeps a window of states");
  const std::string rule = op.text("update_rule", "gated_delta");
  const bool decays = rule == "gated" || rule == "gated_delta", corrects = rule == "delta" || rule == "gated_delta";
  require(decays || corrects || rule == "linear", "its update_rule is '{}'", rule);
  const int64_t query_heads = op.integer("q_num_heads", 0), heads = op.integer("kv_num_heads", 0);
  const Value keys = split_heads(op.input(1), heads), values = split_heads(op.input(2), heads);
  const int64_t batch = keys.dim(0), steps = keys.dim(2), size = keys.dim(3);
  require(query_heads % heads == 0 && op.input(0).dim(2) == query_heads * size,
          "its queries do not come in equal groups for each head of keys");
  check_steps(steps);
  const double scale = op.real("scale", 0);
  const Value queries = op.input(0) * (scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(size)));
  const std::optional<Value> decay = decays ? std::optional(exp(op.input(4))) : std::nullopt;

  Value state = op.has_input(3) ? convert(op.input(3), keys.type())
                                : op.constant(Constant::filled({keys.type(), {batch, heads, size, values.dim(3)}}, 0));
  std::vector<Value> outputs;
  for (int64_t step = 0; step < steps; ++step) {
    const auto token = [&](Value x, const Shape& shape) { return reshape(slice(x, 1, step, step + 1), shape); };
    const Value key = token(op.input(1), {batch, heads, 1, size});
    Value value = token(op.input(2), {batch, heads, 1, values.dim(3)});
    if (decay) state = state * token(*decay, {batch, heads, decay->dim(2) / heads, 1});
    if (corrects) value = (value - matmul(key, state)) * token(op.input(5), {batch, op.input(5).dim(2), 1, 1});
    state = state + reshape(key, {batch, heads, size, 1}) * value;
    const Value read = matmul(token(queries, {batch, heads, query_heads / heads, size}), state);
    outputs.push_back(reshape(read, {batch, 1, query_heads * values.dim(3)}));
  }
  op.output(0, concat(outputs, 1));
  if (op.wants_output(1)) op.output(1, convert(state, op.output_type(1)));
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", lower_gru, kStepLimit},
      {"LSTM", lower_lstm, kStepLimit},
      {"LinearAttention", lower_linear_attention, kStepLimit},
      {"RNN", lower_rnn, kStepLimit},
      {"com.microsoft.LinearAttention", lower_linear_attention, kStepLimit},
  };
}

}  // namespace hexglass
