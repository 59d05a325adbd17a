#include "graph/op_names.h"

#include "base/text.h"

namespace hexglass {

std::vector<std::string> published_op_types() {
  constexpr std::string_view kNames =
      "Abs Acos Acosh Add Affine AffineGrid And ArgMax ArgMin ArrayFeatureExtractor Asin Asinh Atan Atanh Attention "
      "AttnLSTM AveragePool BatchNormalization BeamSearch Bernoulli BiasAdd BiasDropout BiasGelu BiasSoftmax "
      "BiasSplitGelu BifurcationDetector Binarizer BitCast BitShift BitmaskBiasDropout BitmaskDropout BitwiseAnd "
      "BitwiseNot BitwiseOr BitwiseXor BlackmanWindow BranchwiseRMSNorm CDist Cast CastLike CastMap CategoryMapper "
      "CausalConvWithState Ceil Celu CenterCropPad Clip Col2Im ComplexMul ComplexMulConj Compress Concat "
      "ConcatFromSequence Constant ConstantOfShape Conv ConvInteger ConvStateReplay ConvTranspose "
      "ConvTransposeWithDynamicPads Cos Cosh Crop CropAndResize CumProd CumSum DFT DecoderAttention "
      "DecoderMaskedMultiHeadAttention DecoderMaskedSelfAttention DeformConv DepthToSpace DequantizeBFP "
      "DequantizeLinear DequantizePacked DequantizeWithOrder Det DictVectorizer DisentangledAttention_TRT Div "
      "Dropout DynamicQuantizeLSTM DynamicQuantizeLinear DynamicQuantizeMatMul DynamicSlice DynamicSparseAttention "
      "DynamicTimeWarping EPContext EfficientNMS_TRT Einsum Elu EmbedLayerNormalization EngramGate Equal Erf Exp "
      "Expand ExpandDims Expm1 EyeLike FastGelu FeatureVectorizer Flatten Floor FusedConv FusedGemm FusedMatMul "
      "FusedMatMulActivation GRU GRUUnit GatedAdd GatedDeltaNet GatedDeltaNetStateReplay GatedRMSNorm "
      "GatedRelativePositionBias Gather GatherBlockQuantized GatherElements GatherND GatherPacked GeGLU Gelu Gemm "
      "GemmFastGelu GemmFloat8 GemmaRotaryEmbedding GivenTensorFill GlobalAveragePool GlobalLpPool GlobalMaxPool "
      "Greater GreaterOrEqual GreedySearch GridSample GroupNorm GroupNormalization GroupQueryAttention "
      "GroupedMatMul HammingWindow HannWindow HardSigmoid HardSwish Hardmax HyperConnectionLowRankMix "
      "HyperConnectionPostMix HyperConnectionPreMix Identity If ImageDecoder ImageScaler Imputer "
      "InstanceNormalization Inverse Irfft IsAllFinite IsInf IsNaN LRN LSTM LabelEncoder LayerNormalization "
      "LeakyRelu Less LessOrEqual LinearAttention LinearAttentionGate LinearClassifier LinearRegressor Log Log1p "
      "LogCumSumExp LogSoftmax LongformerAttention Loop LpNormalization LpPool MRotaryEmbedding Mamba2Verify MatMul "
      "MatMulBlockQuantizedFp4Weight MatMulBlockQuantizedFp8Weight MatMulBnb4 MatMulFpQ4 MatMulInteger "
      "MatMulInteger16 MatMulIntegerToFloat MatMulNBits MatMulNBitsMlp MatMulNBitsQLoRA MatMulNBitsQkv MatMulPacked "
      "Max MaxPool MaxRoiPool MaxUnpool MaxpoolWithMask Mean MeanVarianceNormalization MelWeightMatrix "
      "MemcpyFromHost MemcpyToHost Min Mish MoE MoEGroupRouter MoEPacked Mod Mul MulInteger MultiHeadAttention "
      "MultilevelCropAndResize_TRT Multinomial MurmurHash3 NGramHashMapping NGramRepeatBlock Neg "
      "NegativeLogLikelihoodLoss NhwcConv NhwcFusedConv NhwcMaxPool NonMaxSuppression NonZero Normalizer Not OneHot "
      "OneHotEncoder Optional OptionalGetElement OptionalHasElement Or PRelu Pack PackedAttention "
      "PackedMultiHeadAttention PackedSparseAttentionIndexer PackedSparseAttentionIndexerMerge Pad PagedAttention "
      "ParametricSoftplus Pow PyramidROIAlign_TRT QAttention QEmbedLayerNormalization QGemm QLinearAdd "
      "QLinearAveragePool QLinearConcat QLinearConv QLinearGlobalAveragePool QLinearLeakyRelu QLinearMatMul "
      "QLinearMul QLinearReduceMean QLinearSigmoid QLinearSoftmax QLinearWhere QMoE QOrderedAttention QOrderedGelu "
      "QOrderedLayerNormalization QOrderedLongformerAttention QOrderedMatMul QuantizeBFP QuantizeLinear "
      "QuantizeWithOrder QuickGelu RMSNormRotary RMSNormalization RNN RandomNormal RandomNormalLike RandomUniform "
      "RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
      "ReduceMin ReduceProd ReduceSum ReduceSumInteger ReduceSumSquare RegexFullMatch RelativePositionBias Relu "
      "RemovePadding Reshape Resize RestorePadding ReverseSequence Rfft RoiAlign RotaryEmbedding Round "
      "RouterGateUpProj STFT SVMClassifier SVMRegressor SampleOp Sampling Scale ScaledSiLU ScaledTanh Scaler Scan "
      "Scatter ScatterElements ScatterND Selu SequenceAt SequenceConstruct SequenceEmpty SequenceErase "
      "SequenceInsert SequenceLength SequenceMap Shape Shrink Sigmoid Sign SimplifiedLayerNormalization Sin Sinh "
      "Size SkipGroupNorm SkipLayerNormalization SkipSimplifiedLayerNormalization Slice Snpe Softmax "
      "SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth SparseAttention SparseAttentionIndexer "
      "SparsePagedAttention SparseToDenseMatMul SpeculativePrefixCommit Split SplitToSequence Sqrt Squeeze "
      "StringConcat StringNormalizer StringSplit Sub Sum SwiGLU Swish Tan Tanh TensorScatter TfIdfVectorizer "
      "ThresholdedRelu Tile Tokenizer TopK TorchEmbedding Transpose TransposeMatMul TreeEnsemble "
      "TreeEnsembleClassifier TreeEnsembleRegressor Trilu UnfoldTensor Unique Unpack Unsqueeze Upsample "
      "VarlenCausalConvWithState VarlenNGramHashMapping Where WhisperBeamSearch WordConvEmbedding Xor ZipMap ";
  return split(kNames, ' ');
}

}  // namespace hexglass
