// benchdnn's descriptors of images and of the windows over them, such as mb1ic3ih224oc64kh7sh2ph3.
#pragma once

#include "drivers/driver.hpp"

namespace primlet::perf {

inline const std::string image_keys = "mb ic id ih iw";
inline const std::string resized_image_keys = image_keys + " od oh ow";
inline const std::string window_keys = resized_image_keys + " kd kh kw sd sh sw pd ph pw dd dh dw";

/// A descriptor's numbers, with those of a lone d or h repeated along the lower axes.
class image_descriptor {
public:
    /// Refuses a number out of range, and a descriptor that skips an axis.
    image_descriptor(const option_values& values, const problem_shapes& given);

    [[nodiscard]] std::size_t spatial_rank() const { return axes_.size(); }
    [[nodiscard]] bool has(const std::string& key) const { return entries_.contains(key); }

    /// Without a fallback, this and the next refuse a descriptor that lacks the entry.
    [[nodiscard]] std::int64_t number(const std::string& key, std::optional<std::int64_t> fallback = {}) const;

    /// The entries that start with this letter, such as kh and kw for 'k'.
    [[nodiscard]] dims each_axis(char letter, std::optional<std::int64_t> fallback = {}) const;

    /// [N, channels, spatial...], where --mb may have replaced N.
    [[nodiscard]] dims shape(std::int64_t channels, const dims& spatial) const;
    [[nodiscard]] dims src_shape() const { return shape(number("ic"), each_axis('i')); }

private:
    std::map<std::string, std::int64_t> entries_;
    std::string axes_; ///< The last letter of the keys for each spatial axis, such as "hw", or "hh" for a square.
    std::int64_t batch_;
};

/// A descriptor's windows in primlet's terms, with what it leaves out deduced as benchdnn does.
struct sliding_window {
    sliding_window(const image_descriptor& given, bool is_transposed);

    /// Adds them to a problem's description for the peers.
    void describe(nlohmann::json& op) const;

    dims output;
    dims taps;
    dims stride;
    dims dilation;
    dims padding;
    dims padding_end;
    dims output_padding;
};

/// The layout of an image, for which the tag `any` means channels-last.
oracle::layout image_layout(const char* name, data_type type, const dims& shape, const std::string& tag,
                            const dims& strides);

/// src and dst under --tag and --strides.
std::vector<operand> image_operands(const option_values& values, const std::vector<data_type>& types,
                                    const dims& src_shape, const dims& dst_shape);

/// Whether these options leave the layouts of src and dst open, so that a peer may choose its own.
bool leaves_layouts_open(const option_values& values, const settings& how);

/// The entries of a descriptor that give one number for each spatial axis, such as kh3kw3.
std::string axis_entries(char letter, const dims& numbers);

/// A tensor's sizes after its first two.
dims spatial_sizes(const traced_tensor& tensor);

/// The entries of a traced call for src, and for the spatial sizes of any dst that may have others.
std::string replay_image(const traced_call& call, bool with_output);

/// A traced list with an entry for each spatial axis, or one for all, or else `fallback`.
dims traced_axes(const traced_call& call, const std::string& option, const dims& fallback);

/// The entries for a traced call's windows, which have these taps.
std::string replay_window(const traced_call& call, const dims& taps, const dims& usual_stride);

} // namespace primlet::perf
