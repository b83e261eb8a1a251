//! What `--explain` prints under each listing.

pub(super) const FLAT_PROFILE: &str = "
Reading the flat profile. One row is one function, hottest first.

  % time              Its share of all samples.
  cumulative seconds  Its self seconds and those of all rows above.
  self seconds        Time sampled in its own code, including code inlined into it.
                      With n samples, expect an error of about the square root of n.
  calls               Calls from other functions. Blank if none were counted, as for
                      main or for code compiled without -pg.
  self ?s/call        Self seconds per call, in the unit of the heading.
  total ?s/call       The same with its callees' time, as the call graph estimates it.
";

pub(super) const CALL_GRAPH: &str = "
Reading the call graph. Dashes separate the entries. The line that starts with
[number] is the entry's function; its callers stand above it, its callees below.

  On the function's line
    % time            Its self and children time as a share of the total.
    self              Time sampled in its own code.
    children          Time passed up from its callees.
    called            Calls from others, then +calls from itself.

  On a caller's or a callee's line
    self, children    The callee's two times, as far as they fall to this caller.
    called            Calls along this arc / all calls to the callee.

Only self times and counts are measured. A callee's time is divided among its callers
by their counts, as if every call cost the same. <spontaneous> means that no caller was
recorded. Functions that call each other in a circle form a <cycle>, which passes time
up as one function; calls within it show only a count. A (number) has no entry.
";
