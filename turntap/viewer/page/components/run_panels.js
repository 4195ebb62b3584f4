// The part of a run's page that only some kinds of run have: a study's tables, or a replay's change from its source.

import { getJson } from "../api.js";
import { region } from "../region.js";
import { replayChange } from "./replay_change.js";
import { studyTables } from "./study_tables.js";

export function runPanels({ run }, signal, hidden = false) {
  if (hidden) return { node: null, refresh: async () => {} };
  const draw = ({ study, replay }) => [study && studyTables(study, run), replay && replayChange(replay, run)];
  return region(() => getJson("panels", { run }, signal), draw);
}
