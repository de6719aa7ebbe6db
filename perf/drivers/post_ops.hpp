// benchdnn's functions, and the chains of them in --attr-post-ops.
#pragma once

#include "command/traced_call.hpp"

#include <primlet/post_ops.hpp>

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

namespace primlet::perf {

struct named_post_op {
    std::string name;
    post_op op;
    dims operand_strides{};
};

/// By benchdnn's name. It drops the parameters that the function does not read.
named_post_op read_function(const std::string& word, double alpha, double beta);

/// An absent `dst` only checks the spelling. An operand without a tag of its own has `usual_tag`.
std::vector<named_post_op> read_post_ops(const std::string& word, const tensor_desc& dst,
                                         const std::string& usual_tag = "abx");

/// What a problem calls the operand of a post-op.
std::string operand_name(std::size_t post_op_index);

/// For the peers.
nlohmann::json describe_post_ops(const std::vector<named_post_op>& chain);

/// --attr-post-ops for a traced call whose dst has this rank, after a space.
std::string replay_post_ops(const traced_call& call, std::size_t rank);

} // namespace primlet::perf
