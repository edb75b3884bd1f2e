// The list of models and versions, and which of them is open.
"use strict";

const catalog = {
  /** The text of the last reply from /v1/models. */
  listing: "",
  /** A name, and a version if the user chose one. Otherwise the page follows the default. */
  chosen: null,
  /** The version on show, as text to compare. */
  opened: "",
};

/** An unchanged list is left alone, and with it the focus and any selected text. */
async function refreshModels() {
  const listing = await server.call("v1/models");
  if (listing !== catalog.listing) {
    catalog.listing = listing;
    byId("models").replaceChildren(...JSON.parse(listing).models.map(modelItem));
  }
  await openChosen();
}

function modelItem({ name, labels, default_version: usual, model_version_status: statuses }) {
  const versions = statuses.map(({ version, state, status: { error_message: error } }) => {
    const tags = Object.keys(labels).filter((label) => labels[label] === version);
    if (version === usual && statuses.length > 1) tags.unshift("default");
    const word = error ? "failed" : state === "END" ? "unloaded" : state.toLowerCase();
    const button = element(
      "button",
      { disabled: state !== "AVAILABLE", value: `${name}/${version}` },
      element("span", {}, `v${version}`),
      ...tags.map((tag) => element("span", { className: "chip" }, tag)),
      element("span", { className: `state ${word}` }, word),
    );
    button.onclick = () => {
      catalog.chosen = { name, version: version === usual ? null : version };
      openChosen().catch((error) => say("notice", error.message));
    };
    return element("li", {}, button, element("p", { className: "error", hidden: !error }, error));
  });
  return element("li", {}, element("h3", {}, name), element("ul", {}, ...versions));
}

/** The user's choice while it is served; else that model's default, or the first that answers. */
function modelToShow() {
  const served = JSON.parse(catalog.listing).models.filter((model) => model.default_version);
  const model = served.find(({ name }) => name === catalog.chosen?.name) ?? served[0];
  if (!model) return null;
  const isChosen = ({ version, state }) =>
    model.name === catalog.chosen?.name &&
    version === catalog.chosen.version &&
    state === "AVAILABLE";
  const version = model.model_version_status.find(isChosen)?.version;
  return { name: model.name, version, answering: version ?? model.default_version };
}

async function openChosen() {
  const model = modelToShow();
  const wanted = JSON.stringify(model);
  for (const button of byId("models").querySelectorAll("button")) {
    button.ariaCurrent = button.value === `${model?.name}/${model?.answering}`;
  }
  if (model && wanted !== catalog.opened) {
    const details = JSON.parse(await server.call(`page/${modelPath(model)}`));
    if (wanted !== JSON.stringify(modelToShow()) || wanted === catalog.opened) return;
    catalog.chosen = model;
    showModel(model, details);
  }
  catalog.opened = wanted;
  byId("model").hidden = !model;
  say("notice", model ? "" : "No model is being served yet.");
}

function showModel(model, { engine, format, signatures }) {
  const facts = [`version ${model.answering}`, format, `on ${engine}`];
  document.title = `${model.name} · Hornbill`;
  byId("name").textContent = model.name;
  byId("facts").replaceChildren(...facts.map((fact) => element("li", { className: "chip" }, fact)));
  composeFor(model, signatures);
  showTraffic(model.name);
}
