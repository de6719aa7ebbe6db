// benchdnn's --flags, which say what a norm takes beside src.
#pragma once

#include "drivers/driver.hpp"

namespace primlet::perf {

/// It takes any of these letters, and skips G.
inline option norm_flags_option(const std::string& letters, const std::string& meaning) {
    return {"flags", "", "LETTERS\t" + meaning, [=](const std::string& word) {
                if (word != "none" && word.find_first_not_of(letters + 'G') != std::string::npos)
                    refuse("got '", word, "', expected any of these: ", meaning);
                if (word.find('G') != std::string::npos)
                    skip("primlet's norms find their own statistics");
            }};
}

/// --ss_dt and --flags for a traced call, each after a space. More letters may follow.
inline std::string replay_scale_and_shift(const traced_call& call) {
    const traced_tensor* const scale = call.find_tensor("scale");
    const traced_tensor* const shift = call.find_tensor("shift");
    const traced_tensor* const either = scale != nullptr ? scale : shift;
    return text(" --ss_dt=", either != nullptr ? either->type : "f32", " --flags=", scale != nullptr ? "C" : "",
                shift != nullptr ? "H" : "");
}

} // namespace primlet::perf
