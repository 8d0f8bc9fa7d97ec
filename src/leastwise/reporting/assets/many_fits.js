// The pages of groups and of windows have only fixed figures and a table.
"use strict";

startPage([]);
