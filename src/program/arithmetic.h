// Element-wise ops and reductions, at any rank. Operands broadcast as in NumPy.
#pragma once

#include <functional>

#include "program/builder.h"

namespace hexglass {

// A one-element constant of `like`'s type.
Value scalar(Value like, double number);

// A constant of `type` that holds `function` of each element of the constant `x`.
Value tabulated(Value x, ElementType type, const std::function<double(double)>& function);

// An op that works element by element, such as OpType::Relu or OpType::ElementWiseAdd. The result has the last
// operand's type.
Value elementwise(OpType op_type, const std::vector<Value>& operands, const Params& params = {});
// The same for an op whose result is bool, such as OpType::ElementWiseLess.
Value predicate(OpType op_type, const std::vector<Value>& operands, const Params& params = {});

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, double b);
Value operator*(Value a, double b);
Value operator-(double a, Value b);
Value operator/(double a, Value b);
Value operator<(Value a, double b);
Value operator>(Value a, double b);

// Of integers. The result has the divisor's sign.
Value modulo(Value a, Value b);
Value modulo(Value a, double b);

Value abs(Value x);
Value sqrt(Value x);
Value log(Value x);
Value exp(Value x);
Value atan(Value x);
// Halves go to the even neighbour.
Value round(Value x);
Value maximum(Value a, Value b);
Value minimum(Value a, Value b);
Value clip(Value x, double low, double high);
Value select(Value condition, Value if_true, Value if_false);

// A change of type with ONNX's meaning.
Value convert(Value x, ElementType type);

// Reduces one axis to one element with an element-wise op on halves, in about log2 steps.
Value fold_axis(OpType op_type, Value x, int64_t axis);
// OpType::ReduceSum, OpType::ReduceMean, OpType::ReduceMax or OpType::ReduceMin over `axes` (sorted), which stay in the
// shape as ones.
Value reduce(OpType op_type, Value x, const Axes& axes);

}  // namespace hexglass
