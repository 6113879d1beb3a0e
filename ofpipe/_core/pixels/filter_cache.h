// Windows differ, but their sides recur. So all threads of a process share the filters they build.
#pragma once

#include <memory>

#include "pixels/filter.h"

namespace ofpipe {

class FilterCache {
 public:
  // As FilterBuilder::build. The filter is valid until this object's next call.
  const Filter& get(Axis axis, Resampling resampling, bool reversed, bool is_horizontal);

 private:
  FilterBuilder large_;  // for those that would crowd out many others
  std::shared_ptr<const FilterBuilder> last_;
};

}  // namespace ofpipe
