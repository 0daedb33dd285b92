import "./controls.css";

import type { VNode } from "preact";

import { param, setParams } from "../state/router";
import { t } from "../text";
import { Icon } from "./Icon";

export const FILTER_ID = "filter";

interface Choice<T> {
  label: string;
  options: [value: T, label: string][];
  value: T | undefined;
  onChange: (value: T) => void;
}

export function Segments<T>({ label, options, value, onChange }: Choice<T>): VNode {
  return (
    <div class="segments" role="group" aria-label={label}>
      {options.map(([option, text]) => (
        <button type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </div>
  );
}

/** Chooses a parameter of the address. A value that is no longer on offer stays listed. */
export function ParamSelect(props: {
  name: string;
  label: string;
  any: string;
  options: [value: string, label: string][];
}): VNode | null {
  const { name, options } = props;
  const value = param(name);
  if (options.length === 0 && !value) return null;
  return (
    <select
      class={value && "chosen"}
      aria-label={props.label}
      value={value}
      onChange={(event) => setParams({ [name]: event.currentTarget.value })}
    >
      <option value="">{props.any}</option>
      {value && !options.some(([it]) => it === value) && <option>{value}</option>}
      {options.map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function UserSelect({ users }: { users: string[] }): VNode {
  const options = users.map((user): [string, string] => [user, user]);
  return <ParamSelect name="user" label={t.user} any={t.anyUser} options={options} />;
}

/** `word` is what stands for a state in the address. */
export function StateSelect<State extends number>(props: {
  states: State[];
  word: (state: State) => string;
  labels: Partial<Record<number, string>>;
}): VNode {
  const { states, word, labels } = props;
  const options = states.map((state): [string, string] => [word(state), labels[state] ?? ""]);
  return <ParamSelect name="state" label={t.state} any={t.anyState} options={options} />;
}

/** The text of a parameter. The key `/` leads to the box of `q`. */
export function FilterBox(props: { name?: string; label?: string }): VNode {
  const { name = "q", label = t.filter } = props;
  const isMain = name === "q";
  return (
    <label class="filter">
      <Icon name="search" />
      <input
        id={isMain ? FILTER_ID : undefined}
        type="search"
        aria-label={label}
        aria-keyshortcuts={isMain ? "/" : undefined}
        placeholder={label}
        autocomplete="off"
        spellcheck={false}
        value={param(name)}
        onInput={(event) => setParams({ [name]: event.currentTarget.value })}
      />
      {isMain && <kbd aria-hidden="true">/</kbd>}
    </label>
  );
}
