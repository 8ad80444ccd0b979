// Times as people read them: in the reader's zone, or in the one that a report fixes. All are seconds since 1970.
// A wall time is kept in a Date's UTC fields, where no change of the reader's own clocks can disturb it.

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const DAY = 86400;
let fixed;

// Each entry is a time, and the offset and the name that hold from then on.
export function fixZone(offsets) {
  fixed = offsets;
}

const entryAt = (time) => fixed.findLast(([since]) => since <= time) ?? fixed[0];
const offsetAt = (time) => (fixed ? entryAt(time)[1] : -60 * new Date(1000 * time).getTimezoneOffset());
const wallOf = (time) => new Date(Math.round(1000 * (time + offsetAt(time))));
const fromWall = (wall) => wall - offsetAt(wall - offsetAt(wall));

function fields(time) {
  const wall = wallOf(time);
  const [, day, minute, second] = wall.toISOString().match(/(.*)T(.....):(.*)Z/);
  const [month, year] = [MONTHS[wall.getUTCMonth()], wall.getUTCFullYear()];
  return {
    iso: day,
    day: `${wall.getUTCDate()} ${month}`,
    month,
    year,
    minute,
    second: second.slice(0, 2),
    fraction: second,
  };
}

// For a date or datetime-local input, and back.
export function toInput(time) {
  const { iso, minute, second } = fields(time);
  return `${iso}T${minute}:${second}`;
}
export const fromInput = (text, days = 0) => fromWall(Date.parse(`${text}Z`) / 1000 + days * DAY);

export function written(time, withYear = true) {
  const { day, year, minute, second } = fields(time);
  return `${day}${withYear ? ` ${year},` : ""} ${minute}:${second}${fixed ? ` ${entryAt(time)[2]}` : ""}`;
}

export function ticks(start, end, step) {
  const count = Math.ceil((end - start) / step) + 2;
  const from = (first, next) => Array.from({ length: count }, (_, i) => next(first + i));
  const [wall, offset, months] = [wallOf(start), offsetAt(start), Math.round(step / (30.4 * DAY))];
  const times =
    step >= 28 * DAY
      ? from(Math.floor((12 * wall.getUTCFullYear() + wall.getUTCMonth()) / months), (i) =>
          fromWall(Date.UTC(2000, i * months - 12 * 2000) / 1000),
        )
      : // Short steps go straight through the hour that autumn repeats.
        from(Math.floor((start + offset) / step), (i) => (step > 3600 ? fromWall(i * step) : i * step - offset));
  return [...new Set(times)].filter((time) => start <= time && time <= end);
}

// Below each, what has turned since the tick before.
export function tickLabels(times, step) {
  let before;
  return times.map(fields).map(({ year, month, day, minute, second, fraction }) => {
    const [label, larger] =
      step >= 365 * DAY
        ? [year, ""]
        : step >= DAY
          ? [step >= 28 * DAY ? month : day, year]
          : step >= 1
            ? [step >= 60 ? minute : `${minute}:${second}`, day]
            : [`:${fraction}`, minute];
    const turned = larger !== before;
    before = larger;
    return turned ? `${label}\n${larger}` : `${label}`;
  });
}
