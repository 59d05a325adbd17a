// QNN's structs point to names, dimensions and data. These classes build them and keep those alive.
#pragma once

#include <deque>
#include <functional>

#include "program/program.h"
#include "qnn/api.h"

namespace hexglass::qnn {

api::DataType data_type_of(const TensorType& tensor);
// For a parameter that is no list.
api::Scalar scalar_of(const Param& param);

class TensorDescription {
 public:
  // A scalar becomes shape [1].
  TensorDescription(std::string name, const TensorType& tensor, api::TensorKind kind);
  TensorDescription(const TensorDescription&) = delete;
  TensorDescription& operator=(const TensorDescription&) = delete;

  api::Tensor& get() { return tensor_; }

  // Makes this a constant with those bytes.
  void attach(Bytes data);
  // The validator reads small constants and indices but no weights, so those get zeros and are not computed.
  void attach_for_validation(const Constant& constant);
  // The backend copies a constant when it is registered.
  void drop_data() { data_ = {}; }

 private:
  void describe_encoding(const Encoding& encoding, ElementType type);

  std::string name_;
  std::vector<uint32_t> dimensions_;
  std::vector<api::ScaleOffset> pairs_;
  std::vector<float> scales_;
  std::vector<uint32_t> block_;
  Bytes data_;
  api::Tensor tensor_;
};

class OpDescription {
 public:
  OpDescription(const Op& op, std::string name);
  OpDescription(const OpDescription&) = delete;
  OpDescription& operator=(const OpDescription&) = delete;

  std::vector<api::Param>& params() { return params_; }
  // Valid while this object and the tensors' descriptions live.
  api::OpConfig config(const std::function<api::Tensor(TensorId)>& describe_tensor);

 private:
  const Op& op_;
  std::string name_;
  std::string package_;
  std::deque<TensorDescription> param_tensors_;
  std::vector<api::Param> params_;
  std::vector<api::Tensor> inputs_;
  std::vector<api::Tensor> outputs_;
};

}  // namespace hexglass::qnn
