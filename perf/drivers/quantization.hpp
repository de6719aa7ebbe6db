// The scales, zero points and offsets of a problem's tensors, which are operands named as in "weights_scales".
#pragma once

#include "drivers/driver.hpp"
#include "drivers/masks.hpp"

#include <primlet/quantization.hpp>

namespace primlet::perf {

/// Checks the spelling of entries ARG:MASK[:VALUE][:DT[:GROUPS]], joined by '+'.
void check_quantization(const std::string& word);

/// --attr-scales, --attr-zero-points and any --attr-offsets for a traced call whose tensors have at least this rank,
/// each after a space.
std::string replay_quantization(const traced_call& call, std::size_t rank);

/// The same for a convolution.
std::string replay_channel_quantization(const traced_call& call);

class quantization_operands {
public:
    /// Skips a problem with scales or zero points for any but the space-separated `tensors`.
    quantization_operands(const option_values& values, std::string_view tensors, channel_axis channels);

    /// Reads --attr-scales, --attr-zero-points and any --attr-offsets for one of the operands, and adds to them.
    quantization read(const option_values& values, const std::string& tensor, std::vector<operand>& operands);

    /// The same for a convolution, where each is a scalar or has a value for each of the output channels.
    quantization read_for_channels(const option_values& values, const std::string& tensor, std::int64_t channels,
                                   std::vector<operand>& operands);

    /// Fills this operand if it is one of ours.
    [[nodiscard]] bool fill(const std::string& name, const oracle::host_tensor& tensor, std::uint64_t seed) const;

    static quantization_args arguments(const tensor_set& tensors, const std::string& tensor) {
        return {view_or_absent(tensors, tensor + "_scales"), view_or_absent(tensors, tensor + "_zero_points"),
                view_or_absent(tensors, tensor + "_offsets")};
    }

private:
    channel_axis channels_;
    std::map<std::string, double> common_; ///< The operands whose value was given.
};

} // namespace primlet::perf
