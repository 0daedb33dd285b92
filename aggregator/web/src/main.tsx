import "./ui/theme.css";
import "./ui/base.css";

import { render } from "preact";

import { openSession } from "./api/session";
import { App } from "./shell/App";
import { bindKeys } from "./shell/keys";
import { reflectInTab } from "./shell/tab";
import { followFleet } from "./state/connection";
import { followLinks } from "./state/router";
import { language } from "./text";

document.documentElement.lang = language;
await openSession();
followFleet();
followLinks();
bindKeys();
reflectInTab();
render(<App />, document.body);
